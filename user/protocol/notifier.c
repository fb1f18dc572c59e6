#include "protocol/notifier.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "protocol/approval.h"

enum {
    MAX_RUNNING = 256,
    EXIT_TIMEOUT_MS = 1000,
    EXIT_POLL_MS = 10,
    EXIT_NO_SHELL = 127,
};

struct notifier {
    int fd; /* until it is attached */
    struct channel *channel;
};

static size_t reap(size_t running)
{
    for (int status; running && waitpid(-1, &status, WNOHANG) > 0; running--) {
        if (WIFEXITED(status) && WEXITSTATUS(status))
            log_notice("the --notify command exited with %d", WEXITSTATUS(status));
    }
    return running;
}

/* Its input is a file, so that a command which reads nothing holds nobody up. */
static bool spawn(const char *command, const char *line, size_t length)
{
    CLEANUP(closep) int input = memfd_create("approval", MFD_CLOEXEC);
    pid_t pid = input >= 0 && pwrite(input, line, length, 0) == (ssize_t)length ? fork() : -1;

    if (pid < 0)
        return log_error(false, "cannot run the --notify command: %m");
    if (pid > 0)
        return true;
    if (dup2(input, STDIN_FILENO) >= 0)
        execl("/bin/sh", "sh", "-c", command, NULL);
    _exit(log_error(EXIT_NO_SHELL, "cannot run the --notify command: %m"));
}

/* Stdout may be the protocol's, so the commands write to stderr. */
static void detach(int socket)
{
    sigset_t none;

    (void)dup2(socket, STDIN_FILENO);
    (void)dup2(STDERR_FILENO, STDOUT_FILENO);
    (void)syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
    (void)prctl(PR_SET_NAME, "forkfence-tell");
    (void)signal(SIGPIPE, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static _Noreturn void serve(const char *command)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    size_t running = 0;
    size_t capacity = 0;
    char *line = NULL;

    /* Unbuffered, so that poll() sees all that is unread. */
    (void)setvbuf(stdin, NULL, _IONBF, 0);
    for (;; running = reap(running)) {
        if (poll(&input, 1, running ? EXIT_TIMEOUT_MS : -1) <= 0)
            continue;

        ssize_t length = getline(&line, &capacity, stdin);

        if (length <= 0 || line[length - 1] != '\n')
            break;
        running = reap(running);
        if (running < MAX_RUNNING)
            running += spawn(command, line, (size_t)length);
        else
            log_notice("a call is not announced, because %d --notify commands still run", MAX_RUNNING);
    }
    for (int waited = 0; (running = reap(running)) && waited < EXIT_TIMEOUT_MS; waited += EXIT_POLL_MS)
        (void)poll(NULL, 0, EXIT_POLL_MS);
    if (running)
        (void)kill(0, SIGTERM); /* its own group, which holds only itself and the commands */
    _exit(EXIT_SUCCESS);
}

static _Noreturn void fork_away(const char *command, int socket)
{
    pid_t pid = fork();

    if (pid != 0)
        _exit(pid < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
    if (setsid() < 0)
        _exit(EXIT_FAILURE);
    detach(socket);
    serve(command);
}

int notifier_start(const char *command, struct notifier **started, struct error *error)
{
    int status = -1;
    int ends[2];

    *started = NULL;
    if (!command)
        return 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(error, -errno, "cannot create a socket for --notify: %m");
    (void)signal(SIGCHLD, SIG_DFL);

    CLEANUP(closep) int near = ends[0];
    CLEANUP(closep) int far = ends[1];
    pid_t pid = fork();

    if (pid == 0)
        fork_away(command, far);
    if (pid < 0 || waitpid(pid, &status, 0) < 0 || status != 0)
        return error_set(error, -EAGAIN, "cannot start a process for --notify");
    *started = memory_new(1, sizeof(**started));
    (*started)->fd = TAKE_FD(near);
    return 0;
}

static void on_message(void *context, const struct control_message *message, const struct error *error)
{
    (void)context, (void)message, (void)error;
}

static void on_closed(void *context, int error)
{
    struct notifier *notifier = context;

    (void)error;
    log_notice("the process for --notify has gone, so calls are no longer announced");
    channel_free(TAKE(notifier->channel));
}

void notifier_attach(struct notifier *notifier, struct event_base *base)
{
    static const struct channel_handlers handlers = {.message = on_message, .closed = on_closed};

    if (notifier)
        notifier->channel = channel_new(base, TAKE_FD(notifier->fd), &handlers, notifier);
}

void notifier_free(struct notifier *notifier)
{
    if (!notifier)
        return;
    channel_free(notifier->channel);
    closep(&notifier->fd);
    free(notifier);
}

void notifier_announce(struct notifier *notifier, const cJSON *description)
{
    if (!notifier || !notifier->channel || !description)
        return;

    CLEANUP(freep) char *text = approval_to_json(description);

    channel_send_line(notifier->channel, text);
}
