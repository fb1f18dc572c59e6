#include "gate/session/idle_timeout.h"

#include "base/clock.h"

/* Under --observe, the ceiling's limit is the one to enforce, and the user's is only reported. */
static uint64_t timeout_ms(const struct gate_session *session, bool *observed)
{
    struct resources ceiling = gate_session_ceiling_resources(session);
    struct resources own = session->resources;

    *observed = session->calls.observe && !resources_limit(&ceiling, RESOURCE_IDLE_TIMEOUT);
    if (session->calls.observe && !*observed)
        own.given = 0;
    resources_clamp(&own, &ceiling);
    return resources_has(&own, RESOURCE_IDLE_TIMEOUT) ? own.value[RESOURCE_IDLE_TIMEOUT] : RESOURCE_UNLIMITED;
}

static void reach_limit(struct gate_session *session, uint64_t timeout, bool observed)
{
    CLEANUP(buffer_release) struct buffer length = {0};
    cJSON *message = fields_new("idle");

    fields_add_integer(message, "timeout_ms", (int64_t)timeout);
    fields_add_flag(message, "observed", observed);
    link_tell(session->calls.link, message);
    if (observed)
        return;
    resource_format(RESOURCE_IDLE_TIMEOUT, timeout, &length);
    log_notice("the session ends: it was unused for its idle_timeout of %s", length.data);
    session->timed_out = true;
    session->grace.is_due = true;
    gate_session_close(session);
}

/* The timer is not set again for each message: it looks at the time of the last one when it fires. */
static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct gate_session *session = context;
    const struct queue *queue = &session->calls.queue;
    bool busy = queue->awaited_replies || queue->in_flight_count || queue->waiting_count;
    bool observed;
    uint64_t timeout = timeout_ms(session, &observed);

    (void)fd, (void)what;
    if (timeout == RESOURCE_UNLIMITED || session->leaving || session->grace.timer)
        return;

    int64_t left = (int64_t)timeout - (busy ? 0 : clock_monotonic() - queue->last_activity);

    if (left > 0)
        evtimer_add(session->idle_timer, CLOCK_DELAY(left));
    else
        reach_limit(session, timeout, observed);
}

void idle_timeout_watch(struct gate_session *session)
{
    bool observed;

    if (!session->calls.queue.last_activity)
        call_queue_note_activity(&session->calls.queue);
    if (timeout_ms(session, &observed) == RESOURCE_UNLIMITED)
        return;
    if (session->options->unenforced & 1U << RESOURCE_IDLE_TIMEOUT) {
        log_notice("the idle_timeout of the host's ceiling is not enforced by this command");
        return;
    }
    if (!session->idle_timer)
        session->idle_timer = evtimer_new(session->base, on_timer, session);
    evtimer_add(session->idle_timer, CLOCK_DELAY(0));
}
