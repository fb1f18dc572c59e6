#include "gate/session/shutdown.h"

#include <signal.h>

#include "base/clock.h"
#include "base/proc/pidfd.h"

enum {
    CLOSE_INTERVAL = 20,
    TERM_TIMEOUT_MS = 2000,
    KILL_TIMEOUT_MS = 3000,
    REAP_TIMEOUT_MS = 500,     /* for the exit of a command that the daemon counts as gone */
    DAEMON_TIMEOUT_MS = 10000, /* for its exit after `closed` */
};

static bool keeps_jobs(const struct gate_session *session)
{
    struct resources resources = session->resources;
    struct resources ceiling = gate_session_ceiling_resources(session);

    resources_overlay(&resources, &session->options->limits);
    if (session->options->observe)
        resources_set(&resources, RESOURCE_ON_SESSION_END, ACTION_KEEP);
    if (resources_has(&resources, RESOURCE_ON_SESSION_END))
        resources_clamp(&resources, &ceiling);
    return resources_has(&resources, RESOURCE_ON_SESSION_END) &&
           resources.value[RESOURCE_ON_SESSION_END] == ACTION_KEEP;
}

/* Returns how many processes are left. */
static int signal_processes(struct gate_session *session, int signal_number)
{
    int count = session->loop_owner || keeps_jobs(session)
                    ? -1
                    : descendants_signal(&session->excluded_pids, signal_number);

    if (count >= 0)
        return count;
    return child_is_alive(&session->child) && pidfd_signal(session->child.pidfd, signal_number) == 0;
}

static void sweep(struct gate_session *session, int64_t now)
{
    bool first = !session->sweep_start;

    if (first)
        session->sweep_start = now;

    int64_t elapsed = now - session->sweep_start;
    int left = signal_processes(session, first ? SIGTERM : elapsed < TERM_TIMEOUT_MS ? 0 : SIGKILL);

    if (left && elapsed >= TERM_TIMEOUT_MS && !session->sweep_killed) {
        session->sweep_killed = true;
        log_notice("killed what still ran %d s after SIGTERM", TERM_TIMEOUT_MS / 1000);
    }
    session->swept = !left || elapsed > TERM_TIMEOUT_MS + KILL_TIMEOUT_MS;
    if (left && session->swept)
        gate_session_fail(session, "%d of the session's processes could not be killed", left);
}

/* Even where its jobs are kept, the command ends with its gate, as it would have ended without one. */
static bool must_sweep(const struct gate_session *session)
{
    if (session->options->loop_owner && !session->swept)
        return session->options->no_probe || (!session->address && session->daemon == DAEMON_LOST);
    if (!session->child.pid || session->swept)
        return false;
    if (session->daemon == DAEMON_CLOSED && keeps_jobs(session))
        return true;
    return session->options->no_probe || session->daemon == DAEMON_LOST;
}

static bool has_closed(struct gate_session *session, int64_t now)
{
    int64_t daemon_deadline =
        session->close_deadline + (session->daemon == DAEMON_CLOSED ? DAEMON_TIMEOUT_MS : 0);

    if (must_sweep(session))
        sweep(session, now);
    if (session->daemon == DAEMON_SERVING || must_sweep(session))
        return false;
    if (session->daemon_pid && now < daemon_deadline)
        return false;
    return !child_is_alive(&session->child) || now >= session->close_deadline;
}

static void on_close_timer(evutil_socket_t fd, short what, void *context)
{
    struct gate_session *session = context;

    (void)fd;
    (void)what;
    if (has_closed(session, clock_monotonic())) {
        session->state = GATE_SESSION_CLOSED;
        gate_session_wake(session);
    } else {
        evtimer_add(session->close_timer, CLOCK_DELAY(CLOSE_INTERVAL));
    }
}

void shutdown_check(struct gate_session *session)
{
    if (session->state == GATE_SESSION_CLOSING)
        evtimer_add(session->close_timer, CLOCK_DELAY(0));
}

void shutdown_leave_daemon(struct gate_session *session, bool closed)
{
    session->daemon = closed ? DAEMON_CLOSED : DAEMON_LOST;
    if (!closed)
        gate_client_abandon_sandboxes(&session->calls.own);
    session->close_deadline = clock_monotonic() + REAP_TIMEOUT_MS;
    shutdown_check(session);
}

static void on_closed(void *context, int64_t number, const cJSON *answer)
{
    struct gate_session *session = context;

    (void)number;
    if (session->daemon != DAEMON_SERVING)
        return;
    if (!answer)
        gate_session_fail(session, "the daemon did not close the session, so the gate ends its processes");
    session->calls.left_sandboxes |= fields_flag(answer, "left_sandboxes");
    shutdown_leave_daemon(session, answer);
    link_hang_up(session->calls.link);
}

void shutdown_begin(struct gate_session *session)
{
    session->close_timer = evtimer_new(session->base, on_close_timer, session);
    if (link_connect(session->calls.link)) {
        cJSON *message = fields_new("close");

        if (session->grace.ran_out)
            fields_add_integer(message, "grace_ms", (int64_t)session->grace.length_ms);
        if (session->calls.own.end_reason)
            fields_add_text(message, "reason", session->calls.own.end_reason);
        link_ask(session->calls.link, message, on_closed, session);
        shutdown_check(session);
    } else {
        link_hang_up(session->calls.link);
        shutdown_leave_daemon(session, false);
    }
}
