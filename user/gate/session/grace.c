#include "gate/session/grace.h"

#include "base/callback.h"
#include "base/clock.h"
#include "gate/session/session.h"

enum {
    SIGNAL_COPY_WINDOW_MS = 1000,
};

static void run_out(struct gate_session *session)
{
    struct grace *grace = &session->grace;
    CLEANUP(buffer_release) struct buffer length = {0};

    grace->is_over = true;
    grace->ran_out = session->state == GATE_SESSION_OPEN && child_is_alive(&session->child);
    if (grace->ran_out) {
        resource_format(RESOURCE_SHUTDOWN_GRACE, grace->length_ms, &length);
        log_notice("the server did not exit within its shutdown_grace of %s, so it gets SIGTERM. Raise that "
                   "limit if it needs longer",
                   length.data);
    }
    gate_session_close(session);
}

DEFINE_CALLBACK(on_timer, run_out)

void grace_begin(struct gate_session *session)
{
    struct grace *grace = &session->grace;

    if (grace->timer)
        return;
    grace->length_ms = policy_stack_shutdown_grace_ms(gate_session_stack(session), &session->resources);
    grace->timer = timer_new(session->base, on_timer, session);
    if (grace->length_ms != RESOURCE_UNLIMITED)
        evtimer_add(grace->timer, CLOCK_DELAY((int64_t)grace->length_ms));
}

bool grace_delays_close(struct gate_session *session)
{
    struct grace *grace = &session->grace;
    bool is_owed = resources_has(&session->resources, RESOURCE_SHUTDOWN_GRACE) ||
                   (grace->is_due && !session->signal_number);

    if (!is_owed || !grace->input || grace->is_over || !session->started || session->child.exited)
        return false;
    writer_close(grace->input);
    grace_begin(session);
    return true;
}

static void cut_short(struct gate_session *session)
{
    struct gate_session *shared;

    session->grace.is_over = true;
    LIST_FOREACH(shared, &session->shared_sessions, shared_session_entry)
        shared->grace.is_over = true;
}

/* Clients send one kind of signal after another whatever the server does, so only the same signal twice shows
 * that somebody will not wait. A launcher that forwards a signal to its group makes it arrive twice from
 * different senders, and that does not count. */
void grace_note_signal(struct gate_session *session, int signal_number, pid_t sender)
{
    struct grace *grace = &session->grace;
    int64_t now = clock_monotonic();
    bool is_same = signal_number == session->signal_number;
    bool is_copy = sender != grace->signal_sender && now - grace->signalled_at < SIGNAL_COPY_WINDOW_MS;

    if (session->options->loop_owner ? session->signal_number != 0 : is_same && !is_copy)
        cut_short(session);
    if (!is_same) {
        grace->signal_sender = sender;
        grace->signalled_at = now;
    }
}

void grace_release(struct grace *grace)
{
    event_release(TAKE(grace->timer));
}
