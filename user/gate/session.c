#include "gate/session.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "control/address.h"
#include "control/channel.h"
#include "daemon/private.h"
#include "gate/contact.h"
#include "gate/identity.h"
#include "gate/name.h"
#include "util/clock.h"
#include "util/pidfd.h"

enum {
    CLOSE_INTERVAL = 20,
    TERM_PATIENCE = 2000,
    KILL_PATIENCE = 3000,
    REAP_PATIENCE = 500,     /* for the exit of a command that the daemon counts as gone */
    DAEMON_PATIENCE = 10000, /* for its exit after `closed` */
};

void session_fail(struct session *session, const char *format, ...)
{
    struct error error;
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(error.text, sizeof(error.text), format, arguments);
    va_end(arguments);
    if (!session->failed)
        log_notice("%s", error.text);
    session->failed = true;
    session_close(session);
}

static bool keeps_jobs(const struct session *session)
{
    struct resources resources = policy_session_resources(session->options->policy);

    if (session->options->observe)
        return true;
    resources_overlay(&resources, &session->options->limits);
    return resources_has(&resources, RESOURCE_ON_SESSION_END) &&
           resources.value[RESOURCE_ON_SESSION_END] == ACTION_KEEP;
}

static bool child_is_alive(const struct session *session)
{
    return session->child.pid && !session->child.exited;
}

/* Returns how many processes are left. */
static int signal_processes(struct session *session, int signal_number)
{
    int count = keeps_jobs(session) ? -1 : descendants_signal(&session->spared, signal_number);

    if (count >= 0)
        return count;
    return child_is_alive(session) && pidfd_signal(session->child.pidfd, signal_number) == 0;
}

static void sweep(struct session *session, int64_t now)
{
    bool first = !session->sweep_start;

    if (first)
        session->sweep_start = now;

    int64_t elapsed = now - session->sweep_start;
    int left = signal_processes(session, first ? SIGTERM : elapsed < TERM_PATIENCE ? 0 : SIGKILL);

    session->swept = !left || elapsed > TERM_PATIENCE + KILL_PATIENCE;
    if (left && session->swept)
        session_fail(session, "%d of the session's processes could not be killed", left);
}

/* Even where its jobs are kept, the command ends with its gate, as it would have ended without one. */
static bool must_sweep(const struct session *session)
{
    if (!session->child.pid || session->swept)
        return false;
    if (session->daemon == DAEMON_CLOSED && keeps_jobs(session))
        return true;
    return session->options->no_probe || session->daemon == DAEMON_LOST;
}

static bool has_closed(struct session *session, int64_t now)
{
    int64_t daemon_deadline =
        session->close_deadline + (session->daemon == DAEMON_CLOSED ? DAEMON_PATIENCE : 0);

    if (must_sweep(session))
        sweep(session, now);
    if (session->daemon == DAEMON_SERVING || must_sweep(session))
        return false;
    if (session->daemon_pid && now < daemon_deadline)
        return false;
    return !child_is_alive(session) || now >= session->close_deadline;
}

static void on_close_timer(evutil_socket_t fd, short what, void *context)
{
    struct session *session = context;

    (void)fd;
    (void)what;
    if (has_closed(session, clock_monotonic()))
        session->state = SESSION_CLOSED;
    else
        evtimer_add(session->close_timer, CLOCK_DELAY(CLOSE_INTERVAL));
}

static void check_closed(struct session *session)
{
    if (session->state == SESSION_CLOSING)
        evtimer_add(session->close_timer, CLOCK_DELAY(0));
}

static void leave_daemon(struct session *session, bool closed)
{
    session->daemon = closed ? DAEMON_CLOSED : DAEMON_LOST;
    session->close_deadline = clock_monotonic() + REAP_PATIENCE;
    check_closed(session);
}

static void on_closed(void *context, int64_t number, const cJSON *answer)
{
    struct session *session = context;

    (void)number;
    if (session->daemon != DAEMON_SERVING)
        return;
    if (!answer)
        session_fail(session, "the daemon did not close the session, so the gate ends its processes");
    leave_daemon(session, answer);
    link_hang_up(session->calls.link);
}

void session_close(struct session *session)
{
    if (session->state != SESSION_OPEN)
        return;
    session->state = SESSION_CLOSING;
    link_ask(session->calls.link, fields_new("close"), on_closed, session);
    check_closed(session);
}

static void on_stopped(void *context, int64_t number, const char *text)
{
    calls_stopped(&((struct session *)context)->calls, number, text);
}

static void on_lost(void *context, const char *message)
{
    struct session *session = context;

    session_fail(session, "%s", message ?: "the daemon has died, so the session ends");
    leave_daemon(session, false);
}

static void reap(struct session *session)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        spared_remove(&session->spared, pid);
        if (pid == session->daemon_pid) {
            session->daemon_pid = 0;
            check_closed(session);
        } else if (child_is_alive(session) && pid == session->child.pid) {
            session->child.exited = true;
            session->child.status = status;
            check_closed(session);
        }
    }
}

static bool ends_session(const struct session *session, int signal_number)
{
    if (!session->started || session->state != SESSION_OPEN)
        return true;
    return signal_number == SIGTERM || signal_number == SIGHUP ||
           (signal_number == SIGINT && !session->options->interactive);
}

static void on_signal(evutil_socket_t fd, short what, void *context)
{
    struct session *session = context;
    struct signalfd_siginfo info;

    (void)what;
    while (read(fd, &info, sizeof(info)) == sizeof(info)) {
        int number = (int)info.ssi_signo;

        if (number == SIGCHLD) {
            reap(session);
        } else if (ends_session(session, number)) {
            session->signal_number = number;
            session_close(session);
        } else if (info.ssi_code != SI_KERNEL) { /* a terminal has signalled the whole group */
            pidfd_signal(session->child.pidfd, number);
        }
    }
}

static int watch_signals(struct session *session, struct error *error)
{
    static const int numbers[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        sigaddset(&set, numbers[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);

    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);

    if (fd < 0)
        return error_set(error, -errno, "cannot watch for signals: %m");
    session->signals = event_new(session->base, fd, EV_READ | EV_PERSIST, on_signal, session);
    event_add(session->signals, NULL);
    reap(session);
    return 0;
}

/* epoll refuses files and /dev/null, and needs a system call for every pause. The gate has few descriptors.
 */
static struct event_base *polling_base_new(void)
{
    struct event_config *config = event_config_new();

    if (!config)
        memory_exhausted();
    event_config_require_features(config, EV_FEATURE_FDS);
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);

    struct event_base *base = event_base_new_with_config(config);

    event_config_free(config);
    if (!base)
        memory_exhausted();
    return base;
}

/* NULL: a private daemon. */
static const char *daemon_address(const struct session_options *options)
{
    if (options->socket_path || options->audit_path || options->state_path || options->no_probe)
        return options->socket_path;
    return contact_exists(ADDRESS_HOST_SOCKET) ? ADDRESS_HOST_SOCKET : NULL;
}

static int connect_daemon(struct session *session, const struct identity *identity, struct error *error)
{
    static const struct link_handlers handlers = {.stopped = on_stopped, .lost = on_lost};
    struct private_options options = {.audit_path = session->options->audit_path,
                                      .state_path = session->options->state_path,
                                      .no_probe = session->options->no_probe};
    const char *address = daemon_address(session->options);
    int fd;

    (void)signal(SIGCHLD, SIG_DFL);
    (void)signal(SIGPIPE, SIG_IGN);
    spared_add_children(&session->spared);
    if (address) {
        fd = identity_assume(identity, error) ?: contact_open(address, error);
        if (fd < 0)
            return fd;
    } else {
        int result = private_daemon_start(&options, &fd, &session->daemon_pid, error);

        if (result < 0)
            return result;
        spared_add(&session->spared, session->daemon_pid);
    }
    session->base = polling_base_new();
    session->close_timer = evtimer_new(session->base, on_close_timer, session);
    session->calls.link = link_new(session->base, fd, &handlers, session);
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return error_set(error, -errno, "cannot become a subreaper: %m");
    return watch_signals(session, error) ?: address ? 0 : identity_assume(identity, error);
}

void session_step(struct session *session)
{
    event_base_loop(session->base, EVLOOP_ONCE);
}

static void on_answer(void *context, int64_t number, const cJSON *answer)
{
    struct session *session = context;

    (void)number;
    session->answered = true;
    if (!answer && session->state == SESSION_OPEN)
        session_fail(session, "the daemon does not answer, so the session cannot start");
}

/* Whether the session is still open after the answer. */
static bool session_ask(struct session *session, cJSON *message, int fd)
{
    session->answered = false;
    link_ask_fd(session->calls.link, message, fd, on_answer, session);
    while (!session->answered && session->state == SESSION_OPEN)
        session_step(session);
    return session->state == SESSION_OPEN;
}

static cJSON *describe(const struct session_options *options, const struct identity *identity)
{
    CLEANUP(freep) char *name = name_from_command(options->command);
    struct resources resources = policy_session_resources(options->policy);
    cJSON *message = fields_new("open");

    fields_add_integer(message, "v", CONTROL_VERSION);
    fields_add_text(message, "name", options->name ?: name);
    fields_add_text(message, "grant", options->grant ?: identity->name);
    fields_add(message, "command", fields_text_array((const char *const *)options->command));
    fields_add_flag(message, "observe", options->observe);
    fields_add(message, "resources", resources_to_json(&resources));
    fields_add(message, "helpers", fields_text_array(policy_helpers(options->policy)));
    return message;
}

bool session_open(struct session *session, const struct session_options *options)
{
    CLEANUP(identity_release) struct identity identity = {0};
    struct error error;

    *session = (struct session){
        .options = options,
        .calls = {.policy = options->policy, .limits = options->limits, .observe = options->observe},
        .child = CHILD_NONE,
    };
    if (identity_read(&identity, &error) < 0 || connect_daemon(session, &identity, &error) < 0) {
        session->state = session->signals ? SESSION_OPEN : SESSION_CLOSED;
        session_fail(session, "%s", error.text);
        return false;
    }
    return session_ask(session, describe(options, &identity), -1);
}

void session_start(struct session *session, int64_t call, int stdin_fd, int stdout_fd)
{
    struct error error;

    if (child_fork(&session->child, session->options->command, stdin_fd, stdout_fd, &error) < 0) {
        session_fail(session, "%s", error.text);
        return;
    }

    cJSON *message = fields_new("enrol");

    if (call)
        fields_add_integer(message, "n", call);
    session->started = session_ask(session, message, session->child.pidfd);
    child_release(&session->child, session->started);
}

void session_finish(struct session *session)
{
    session_close(session);
    while (session->state != SESSION_CLOSED)
        session_step(session);
}

static int session_status(const struct session *session)
{
    if (session->failed)
        return W_EXITCODE(session->started ? 1 : 2, 0);
    if (session->started && session->child.exited)
        return session->child.status;
    return W_EXITCODE(0, session->signal_number);
}

int session_end(struct session *session)
{
    session_finish(session);
    link_free(session->calls.link);
    calls_release(&session->calls);
    closep(&session->child.pidfd);
    free(session->spared.pids);
    if (session->signals) {
        CLEANUP(closep) int fd = event_get_fd(session->signals);

        event_free(session->signals);
    }
    if (session->base) {
        event_free(session->close_timer);
        event_base_free(session->base);
    }
    return session_status(session);
}
