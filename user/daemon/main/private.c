#include "daemon/main/private.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/proc/descriptors.h"
#include "base/text.h"
#include "daemon/conn/connection.h"
#include "daemon/conn/listener.h"
#include "daemon/main/setup.h"
#include "protocol/address.h"

enum {
    CONTROL_FD = 3,

    SESSIONS_PER_AGENT = 256,
};

static void close_sessions(struct daemon *daemon)
{
    daemon_shut_down(daemon, "its daemon was told to stop");
}

DEFINE_CALLBACK(on_signal, close_sessions)

/* Keeps stderr and the socket. In a session of its own, it outlives a signal to the gate's process group. */
static void detach(int socket)
{
    (void)dup2(socket, CONTROL_FD);
    (void)syscall(SYS_close_range, CONTROL_FD + 1, ~0U, 0);

    CLEANUP(closep) int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    (void)dup2(null, STDIN_FILENO);
    (void)dup2(null, STDOUT_FILENO);
    descriptors_allow_all();
    (void)setsid();
    (void)prctl(PR_SET_NAME, "forkfenced");
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    (void)signal(SIGHUP, SIG_IGN);
    (void)signal(SIGCHLD, SIG_DFL);
}

static int refuse(const struct error *error)
{
    CLEANUP(buffer_release) struct buffer line = {0};
    char ignored[256];

    control_message_encode(&(struct control_message){.op = OP_ERROR, .text = error->text}, &line);
    /* Leaving with `open` unread would reset the connection under the answer. */
    if (write(CONTROL_FD, line.data, line.length) > 0)
        shutdown(CONTROL_FD, SHUT_WR);
    while (read(CONTROL_FD, ignored, sizeof(ignored)) > 0)
        ;
    return EXIT_FAILURE;
}

static struct listener *listen_for_operators(struct daemon *daemon, const char *state_path)
{
    CLEANUP(freep) char *prefix = address_private_prefix(state_path);
    CLEANUP(freep) char *address = memory_format("%s%d-%" PRId64, prefix, getpid(), clock_wall());
    int fd = address_listen(address);

    if (fd >= 0) {
        services_of(daemon)->address = TAKE(address);
        return listener_new(daemon, fd, false);
    }
    log_notice("commands such as ps cannot reach this session: %s", strerror(-fd));
    return NULL;
}

static struct listener *listen_for_inner_gates(struct daemon *daemon, pid_t gate)
{
    CLEANUP(freep) char *address = address_of_agent(gate);
    int fd = address_listen(address);

    if (fd >= 0) {
        services_of(daemon)->max_sessions = SESSIONS_PER_AGENT;
        return listener_new(daemon, fd, true);
    }
    log_notice("a forkfence that the agent starts cannot use this daemon: %s", strerror(-fd));
    return NULL;
}

static bool has_gate(const struct daemon *daemon)
{
    return !TAILQ_EMPTY(&services_of(daemon)->connections) &&
           TAILQ_FIRST(&services_of(daemon)->connections)->is_gate;
}

static int serve(const struct private_options *options, pid_t gate)
{
    struct credentials credentials;
    const char *audit_path = options->daemon.audit_path;
    struct daemon *daemon = NULL;
    struct error error;

    if (audit_path && text_equal(audit_path, "/dev/stdout")) {
        error_set(&error, 0, "a private daemon has no stdout for the audit log: use --audit /dev/stderr");
        return refuse(&error);
    }
    if (daemon_new(&options->daemon, &daemon, &error) < 0)
        return refuse(&error);

    struct event *term = evsignal_new(daemon->base, SIGTERM, on_signal, daemon);
    struct event *interrupt = evsignal_new(daemon->base, SIGINT, on_signal, daemon);

    event_add(term, NULL);
    event_add(interrupt, NULL);

    struct listener *listener = listen_for_operators(daemon, options->daemon.state_path);
    struct listener *inner = options->agent ? listen_for_inner_gates(daemon, gate) : NULL;

    credentials_from_pid(&credentials, options->uid, gate, 0);
    connection_new(daemon, CONTROL_FD, &credentials, true);
    while (has_gate(daemon) || !TAILQ_EMPTY(&daemon->sessions))
        event_base_loop(daemon->base, EVLOOP_ONCE);
    listener_free(listener);
    listener_free(inner);
    free(services_of(daemon)->address);
    event_free(term);
    event_free(interrupt);
    daemon_free(daemon);
    return EXIT_SUCCESS;
}

int private_daemon_start(const struct private_options *options, int *socket_fd, pid_t *pid,
                         struct error *error)
{
    pid_t gate = getpid();
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(error, -errno, "cannot create the daemon's socket: %s", strerror(errno));

    pid_t child = fork();
    int r = child < 0 ? -errno : 0;

    if (child == 0) {
        detach(ends[1]);
        _exit(serve(options, gate));
    }
    close(ends[1]);
    if (r < 0) {
        close(ends[0]);
        return error_set(error, r, "cannot start a daemon: %s", strerror(-r));
    }
    *socket_fd = ends[0];
    *pid = child;
    return 0;
}
