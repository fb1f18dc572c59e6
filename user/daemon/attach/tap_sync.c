#include "daemon/attach/tap_sync.h"

#include <string.h>

#include "base/clock.h"
#include "daemon/attach/attachment.h"
#include "daemon/core/attribution.h"
#include "daemon/core/call_limits.h"
#include "daemon/core/probe_events.h"
#include "protocol/fields.h"

enum {
    SYNC_TIMEOUT_MS = 2000,
    MOST_HELD = 8 << 20,
};

struct held_event {
    struct probe_event event;
    size_t length;
};

DEFINE_CALLBACK(on_wait_over, tap_sync_flush)

int tap_sync_begin(struct session *session, const cJSON *provisional, struct error *error)
{
    session->tap_sync = memory_new(1, sizeof(*session->tap_sync));
    session->tap_sync->wait_timer = daemon_timer(session->daemon, on_wait_over, session);
    return resources_from_json(provisional, &session->tap_sync->provisional, error);
}

void tap_sync_free(struct tap_sync *tap_sync)
{
    if (!tap_sync)
        return;
    buffer_release(&tap_sync->events);
    event_free(tap_sync->wait_timer);
    free(tap_sync);
}

static void ask(struct session *session)
{
    struct timespec now;

    if (session->tap_sync->asked_at)
        return;
    clock_gettime(CLOCK_MONOTONIC, &now);
    session->tap_sync->asked_at = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    evtimer_add(session->tap_sync->wait_timer, CLOCK_DELAY(SYNC_TIMEOUT_MS));
    if (session->connection)
        channel_send(session->connection->channel, fields_new("sync"));
}

bool tap_sync_hold_job(struct job *job)
{
    struct session *session = job->session;

    if (!session->tap_sync || job->budget->job.preexisting || session->phase != SESSION_OPEN)
        return false;
    job->waiting = true;
    session->tap_sync->waiting++;
    ask(session);
    return true;
}

bool tap_sync_hold_event(struct job *job, const struct probe_event *event, const char *argv, size_t length)
{
    struct tap_sync *tap_sync = job->session->tap_sync;

    if (!job->waiting)
        return false;
    buffer_add(&tap_sync->events, &(struct held_event){*event, length}, sizeof(struct held_event));
    buffer_add(&tap_sync->events, argv, length);
    if (tap_sync->events.length > MOST_HELD)
        event_active(tap_sync->wait_timer, EV_TIMEOUT, 0);
    return true;
}

static void rewind_past(uint32_t *epoch, uint32_t edge)
{
    if ((int32_t)(*epoch - edge) >= 0)
        *epoch = edge - 1;
}

/* The session's epoch at that time, had each call been told of the moment it was read or answered. */
static uint32_t epoch_at(const struct session *session, int64_t time)
{
    const struct call_list *lists[] = {&session->kept_for_jobs, &session->recent, &session->in_flight};
    uint32_t epoch = session->epoch;
    const struct call *call;

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        TAILQ_FOREACH(call, lists[i], link) {
            if (call->read_at > time)
                rewind_past(&epoch, call->first_epoch);
            else if (call->outcome && call->replied_at > time)
                rewind_past(&epoch, call->last_epoch);
        }
    }
    return epoch;
}

static void replay(struct session *session)
{
    CLEANUP(buffer_release) struct buffer events = session->tap_sync->events;
    struct held_event held;

    session->tap_sync->events = (struct buffer){0};
    for (size_t at = 0; at < events.length; at += sizeof(held) + held.length) {
        memcpy(&held, events.data + at, sizeof(held));
        probe_events_handle(session->daemon, &held.event, events.data + at + sizeof(held), held.length);
    }
}

static void catch_up_to(struct session *session, uint64_t time)
{
    struct tap_sync *tap_sync = session->tap_sync;
    struct job *job;

    tap_sync->asked_at = 0;
    evtimer_del(tap_sync->wait_timer);
    TAILQ_FOREACH(job, &session->jobs, link) {
        if (!job->waiting || job->budget->job.born > time)
            continue;
        job->waiting = false;
        tap_sync->waiting--;
        job->budget->job.epoch = epoch_at(session, (int64_t)(job->budget->job.born / 1000));
        /* With no word from the tap, any call may be its own. */
        job->fallback_limits = attachment_limits(
            session, time == UINT64_MAX ? &tap_sync->provisional : &session->attachment->resources);
        attribution_at_fork(job);
    }
    replay(session);
    if (tap_sync->waiting)
        ask(session);
    session_touch(session);
}

void tap_sync_flush(struct session *session)
{
    if (session->tap_sync)
        catch_up_to(session, UINT64_MAX);
}

int tap_sync_on_synced(struct connection *connection, const cJSON *message, struct error *error)
{
    struct session *session = connection->session;

    (void)message, (void)error;
    if (!session || !session->tap_sync || !session->tap_sync->asked_at)
        return 0;
    probe_events_catch_up(session->daemon);
    catch_up_to(session, session->tap_sync->asked_at);
    return 0;
}
