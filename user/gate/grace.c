#include "gate/grace.h"

#include "gate/session.h"
#include "util/clock.h"

static uint64_t grace_length_ms(const struct session *session)
{
    struct resources resources = resources_default_session(&(struct machine){0});
    struct resources ceiling = session_ceiling_resources(session);

    resources_overlay(&resources, &session->resources);
    resources_clamp(&resources, &ceiling);
    return resources.value[RESOURCE_SHUTDOWN_GRACE];
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct session *session = context;
    struct grace *grace = &session->grace;
    CLEANUP(buffer_release) struct buffer length = {0};

    (void)fd, (void)what;
    grace->is_over = true;
    grace->ran_out = session->state == SESSION_OPEN && child_is_alive(&session->child);
    if (grace->ran_out) {
        resource_format(RESOURCE_SHUTDOWN_GRACE, grace->length_ms, &length);
        log_notice("the server did not exit within its shutdown_grace of %s, so it gets SIGTERM. Raise that "
                   "limit if it needs longer",
                   length.data);
    }
    session_close(session);
}

void grace_begin(struct session *session)
{
    struct grace *grace = &session->grace;

    if (grace->timer)
        return;
    grace->length_ms = grace_length_ms(session);
    grace->timer = evtimer_new(session->base, on_timer, session);
    if (grace->length_ms != RESOURCE_UNLIMITED)
        evtimer_add(grace->timer, CLOCK_DELAY((int64_t)grace->length_ms));
}

bool grace_delays_close(struct session *session)
{
    struct grace *grace = &session->grace;

    if (!grace->input || grace->is_over || !session->started || session->child.exited ||
        !(grace->is_due || resources_has(&session->resources, RESOURCE_SHUTDOWN_GRACE)))
        return false;
    writer_close(grace->input);
    grace_begin(session);
    return true;
}

void grace_cut_short(struct session *session)
{
    struct session *guest;

    session->grace.is_over = true;
    LIST_FOREACH(guest, &session->guests, guest_entry)
        guest->grace.is_over = true;
}

void grace_release(struct grace *grace)
{
    if (grace->timer)
        event_free(TAKE(grace->timer));
}
