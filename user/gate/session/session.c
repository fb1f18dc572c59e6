#include "gate/session/session.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/proc/sudo_user.h"
#include "daemon/main/private.h"
#include "gate/calls/approval.h"
#include "gate/session/idle_timeout.h"
#include "gate/session/shutdown.h"
#include "gate/session/signals.h"
#include "protocol/address.h"
#include "protocol/connect.h"

void session_fail(struct session *session, const char *format, ...)
{
    struct error error;
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(error.text, sizeof(error.text), format, arguments);
    va_end(arguments);
    if (!session->failed) {
        log_notice("%s", error.text);
        session->failure = error;
    }
    session->failed = true;
    session_close(session);
}

void session_wake(struct session *session)
{
    if (session->wake)
        event_active(session->wake, EV_TIMEOUT, 0);
}

void session_close(struct session *session)
{
    if (!session->leaving)
        session_wake(session);
    if (session->state != SESSION_OPEN)
        return;
    session->leaving = true;
    turnstile_turn_away(&session->calls.turnstile, NULL, true);
    if (!session->failed && session->take_leave && !session->take_leave(session->leave_context))
        return;
    if (!session->failed && grace_delays_close(session))
        return;
    session->state = SESSION_CLOSING;
    session_wake(session);
    ending_begin(session);
}

static void on_stopped(void *context, int64_t number, const char *text)
{
    calls_stopped(&((struct session *)context)->calls, number, text);
}

static void on_ruling(void *context, const cJSON *message)
{
    holds_rule(&((struct session *)context)->calls, message);
}

static void on_habit(void *context, const char *tool, bool spawns)
{
    pacer_set_spawning(&((struct session *)context)->calls.pacer, tool, spawns);
}

static void on_resumed(void *context)
{
    pacer_forget_tools(&((struct session *)context)->calls.pacer);
    briefing_repeat(&((struct session *)context)->calls);
    holds_repeat(&((struct session *)context)->calls);
}

static void on_ceiling(void *context, bool present, int fd)
{
    calls_set_ceiling(&((struct session *)context)->calls, present, fd);
    inactivity_watch(context);
}

static cJSON *on_resume(void *context, cJSON *calls)
{
    struct session *session = context;
    cJSON *message = cJSON_Duplicate(session->description, true);

    calls_list_running(&session->calls, calls);
    cJSON_DeleteItemFromObjectCaseSensitive(message, "op");
    fields_add_text(message, "op", "resume");
    fields_add(message, "calls", calls);
    return message;
}

static void on_lost(void *context, const char *message)
{
    struct session *session = context;

    session->daemon_died = !message;
    /* A session that is over does not fail because the host's daemon restarts just then. */
    if (message || !session->address || !session->started || session->state == SESSION_OPEN)
        session_fail(session, "%s", message ?: "the daemon has died, so the session ends");
    ending_leave_daemon(session, false);
}

/* epoll refuses files and /dev/null, and needs a system call for every pause. Only a home has many
 * descriptors. */
static struct event_base *base_new(bool home)
{
    struct event_config *config = event_config_new();

    if (!config)
        memory_exhausted();
    event_config_require_features(config, home ? EV_FEATURE_O1 : EV_FEATURE_FDS);
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_PRECISE_TIMER |
                                      EVENT_BASE_FLAG_IGNORE_ENV);

    struct event_base *base = event_base_new_with_config(config);

    event_config_free(config);
    if (!base)
        memory_exhausted();
    return base;
}

/* NULL: a private daemon. */
static const char *daemon_address(struct session *session)
{
    const struct session_options *options = session->options;

    if (options->socket_path || options->audit_path || options->state_path || options->cgroup_path ||
        options->counters.port || options->onlooker || options->no_probe)
        return options->socket_path;
    if (connect_is_listening(ADDRESS_HOST_SOCKET, options->daemon_wait_ms))
        return ADDRESS_HOST_SOCKET;
    session->agent_address = options->home ? NULL : connect_find_agent();
    return session->agent_address;
}

/* Returns the socket. A private daemon needs sudo's privilege; the host's must see the user. */
static int reach_daemon(struct session *session, const struct sudo_user *identity, struct error *error)
{
    struct private_options options = {.audit_path = session->options->audit_path,
                                      .state_path = session->options->state_path,
                                      .cgroup_path = session->options->cgroup_path,
                                      .counters = session->options->counters,
                                      .onlooker = session->options->onlooker,
                                      .uid = identity->uid,
                                      .agent = session->options->agent,
                                      .no_probe = session->options->no_probe || session->options->remote};
    CLEANUP(closep) int fd = -1;

    session->address = daemon_address(session);
    if (session->address)
        return sudo_user_assume(identity, error) ?: connect_to_daemon(session->address, error);

    int result = private_daemon_start(&options, &fd, &session->daemon_pid, error);

    if (result < 0)
        return result;
    excluded_pids_add(&session->excluded_pids, session->daemon_pid);
    if (session->options->observe && !session->options->shows_events && !options.audit_path &&
        !options.onlooker)
        log_notice("--observe: nothing will be logged, because this private daemon has no audit log; add "
                   "--audit FILE");
    return sudo_user_assume(identity, error) ?: TAKE_FD(fd);
}

void session_link(struct session *session, int fd)
{
    static const struct link_handlers handlers = {
        .stopped = on_stopped,
        .ruling = on_ruling,
        .habit = on_habit,
        .ceiling = on_ceiling,
        .resume = on_resume,
        .resumed = on_resumed,
        .lost = on_lost,
    };

    turnstile_init(&session->calls.turnstile, session->base);
    session->calls.link = link_new(session->base, fd, session->options->daemon_wait_ms, &handlers, session);
}

static int connect_daemon(struct session *session, const struct sudo_user *identity, struct error *error)
{
    (void)signal(SIGCHLD, SIG_DFL);
    (void)signal(SIGPIPE, SIG_IGN);
    excluded_pids_add_children(&session->excluded_pids);

    CLEANUP(closep) int fd = reach_daemon(session, identity, error);
    int result = fd < 0 ? fd : notifier_start(session->options->notify, &session->calls.notifier, error);

    if (result < 0)
        return result;
    session->base = base_new(session->options->home);
    notifier_attach(session->calls.notifier, session->base);
    session_link(session, TAKE_FD(fd));
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return error_set(error, -errno, "cannot become a subreaper: %m");
    return signals_watch(session, error);
}

void session_step(struct session *session)
{
    event_base_loop(session->base, EVLOOP_ONCE);
}

void session_hear_answer(void *context, int64_t number, const cJSON *answer)
{
    struct session *session = context;

    (void)number;
    session->answered = true;
    if (fields_text(answer, "session"))
        fields_add_text(session->description, "session", fields_text(answer, "session"));
    if (!answer && session->state == SESSION_OPEN)
        session_fail(session, "the daemon does not answer, so the session cannot start");
}

/* Whether the session is still open after the answer. */
static bool session_ask(struct session *session, cJSON *message, int fd)
{
    session->answered = false;
    link_ask_fd(session->calls.link, message, fd, session_hear_answer, session);
    while (!session->answered && session->state == SESSION_OPEN)
        session_step(session);
    return session->state == SESSION_OPEN;
}

void session_init(struct session *session, const struct session_options *options)
{
    *session = (struct session){
        .options = options,
        .began = clock_monotonic(),
        .resources = session_stated_resources(options),
        .calls = {.own = {.calls = &session->calls, .policy = options->policy},
                  .limits = options->limits,
                  .turnstile.session_limits = options->session_limits,
                  .observe = options->observe},
        .child = CHILD_NONE,
    };
}

bool session_connect(struct session *session, const struct session_options *options)
{
    CLEANUP(sudo_user_release) struct sudo_user identity = {0};
    struct error error;

    session_init(session, options);
    if (sudo_user_read(&identity, &error) < 0 || connect_daemon(session, &identity, &error) < 0) {
        session->state = session->signals ? SESSION_OPEN : SESSION_CLOSED;
        session_fail(session, "%s", error.text);
        return false;
    }
    session->user = TAKE(identity.name);
    return true;
}

bool session_open(struct session *session, const struct session_options *options)
{
    if (!session_connect(session, options))
        return false;
    session->description = session_describe(options, session->user);
    if (session_ask(session, cJSON_Duplicate(session->description, true), -1) && session->calls.ceiling_fault)
        session_fail(session, "%s", session->calls.ceiling_fault);
    return session->state == SESSION_OPEN;
}

void session_start(struct session *session, int64_t call, int stdin_fd, int stdout_fd)
{
    struct error error;

    session->child.keeps_ignoring = session->options->agent;
    if (child_fork(&session->child, session->options->command, stdin_fd, stdout_fd, &error) < 0) {
        session_fail(session, "%s", error.text);
        return;
    }

    cJSON *message = fields_new("enrol");

    if (call)
        fields_add_integer(message, "n", call);
    session->started = session_ask(session, message, session->child.pidfd);
    link_persist(session->calls.link, session->address);
    child_release(&session->child, session->started);
}

bool session_start_remote(struct session *session)
{
    session->started = session_ask(session, fields_new("remote"), -1);
    link_persist(session->calls.link, session->address);
    return session->started;
}

bool session_seize(struct session *session, int pidfd, bool kill_calls, cJSON *tap)
{
    cJSON *message = session_describe_seizure(session, kill_calls);

    if (tap)
        fields_add(message, "tap", tap);
    session->started = session_ask(session, message, pidfd);
    /* A tap goes with the daemon that loaded it. */
    if (!tap)
        link_persist(session->calls.link, session->address);
    return session->started;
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

    int status = session->started && session->child.exited ? session->child.status
                                                           : W_EXITCODE(0, session->signal_number);

    return status == 0 && session->calls.left_sandboxes ? W_EXITCODE(1, 0) : status;
}

int session_end(struct session *session)
{
    session_finish(session);
    if (session->home) {
        LIST_REMOVE(session, guest_entry);
        session->calls.notifier = NULL;
        session->base = NULL;
        child_release(&session->child, false);
    }
    link_free(session->calls.link);
    calls_release(&session->calls);
    closep(&session->child.pidfd);
    free(session->excluded_pids.pids);
    free(session->guest_address);
    free(session->agent_address);
    free(session->user);
    cJSON_Delete(session->description);
    signals_release(session);
    grace_release(&session->grace);
    if (session->idle_timer)
        event_free(session->idle_timer);
    if (session->close_timer)
        event_free(session->close_timer);
    if (session->base)
        event_base_free(session->base);
    return session_status(session);
}
