#include "gate/session/shutdown.h"

#include <signal.h>

#include "base/callback.h"
#include "base/clock.h"

enum {
    CLOSE_INTERVAL_MS = 20,
    TERM_TIMEOUT_MS = 2000,
    KILL_TIMEOUT_MS = 3000,
    REAP_TIMEOUT_MS = 500,     /* for the exit of a command that the daemon counts as gone */
    DAEMON_TIMEOUT_MS = 10000, /* for its exit after `closed` */
};

static bool keeps_jobs(const struct gate_session *session)
{
    return policy_stack_keeps_jobs(gate_session_stack(session), &session->resources,
                                   &session->options->limits);
}

/* Returns how many processes are left. */
static int signal_processes(struct gate_session *session, int signal_number)
{
    int count = session->loop_owner || keeps_jobs(session)
                    ? -1
                    : descendants_signal(&session->excluded_pids, signal_number);

    if (count >= 0)
        return count;
    return child_is_alive(&session->child) &&
           descendants_signal_one(session->child.pidfd, signal_number) == 0;
}

/* The probe stops processes that wait for room, and a daemon that has gone cannot continue them. Those that
 * are to be ended could not act on SIGTERM, and those that are kept would stay stopped. */
static void continue_processes(struct gate_session *session)
{
    if (session->sweep_start && session->daemon == DAEMON_LOST && !session->options->no_probe &&
        !session->loop_owner)
        (void)descendants_signal(&session->excluded_pids, SIGCONT);
}

/* One round of ending the session's processes without a daemon: SIGTERM first, and later SIGKILL. */
static void sweep(struct gate_session *session, int64_t now)
{
    bool first = !session->sweep_start;

    if (first)
        session->sweep_start = now;

    int64_t elapsed = now - session->sweep_start;
    int left = signal_processes(session, first ? SIGTERM : elapsed < TERM_TIMEOUT_MS ? 0 : SIGKILL);

    if (first)
        continue_processes(session);
    if (left && elapsed >= TERM_TIMEOUT_MS && !session->sweep_killed) {
        session->sweep_killed = true;
        log_notice("killed what still ran %d s after SIGTERM", TERM_TIMEOUT_MS / 1000);
    }
    session->swept = !left || elapsed > TERM_TIMEOUT_MS + KILL_TIMEOUT_MS;
    if (left && session->swept)
        gate_session_fail(session, "%d of the session's processes could not be killed", left);
}

/* Even if the session's jobs are kept, the command itself is ended, as its client would have ended it. */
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

static void check_closed(struct gate_session *session)
{
    if (has_closed(session, clock_monotonic())) {
        /* The probe may have stopped more of them while its daemon was exiting. */
        continue_processes(session);
        session->state = GATE_SESSION_CLOSED;
        gate_session_wake(session);
    } else {
        evtimer_add(session->close_timer, CLOCK_DELAY(CLOSE_INTERVAL_MS));
    }
}

DEFINE_CALLBACK(on_close_timer, check_closed)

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

static void on_closed(void *context, int64_t number, const struct control_message *answer)
{
    struct gate_session *session = context;

    (void)number;
    if (session->daemon != DAEMON_SERVING)
        return;
    if (!answer)
        gate_session_fail(session, "the daemon did not close the session, so the gate ends its processes");
    session->calls.left_sandboxes |= answer && answer->closed.left_sandboxes;
    shutdown_leave_daemon(session, answer);
    link_hang_up(session->calls.link);
}

void shutdown_begin(struct gate_session *session)
{
    session->close_timer = timer_new(session->base, on_close_timer, session);
    if (!session->options->is_rule_gate && link_connect(session->calls.link)) {
        struct control_message message = {OP_CLOSE, .close.reason = session->calls.own.end_reason};

        if (session->grace.ran_out)
            message.close.grace_ms = optional_of((int64_t)session->grace.length_ms);
        link_request(session->calls.link, &message, on_closed, session);
        shutdown_check(session);
    } else {
        link_hang_up(session->calls.link);
        shutdown_leave_daemon(session, false);
    }
}
