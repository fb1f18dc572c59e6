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

struct held {
    struct probe_event event;
    size_t length;
};

DEFINE_CALLBACK(on_wait_over, lag_flush)

int lag_begin(struct session *session, const cJSON *provisional, struct error *error)
{
    session->lag = memory_new(1, sizeof(*session->lag));
    session->lag->wait_timer = daemon_timer(session->daemon, on_wait_over, session);
    return resources_from_json(provisional, &session->lag->provisional, error);
}

void lag_free(struct lag *lag)
{
    if (!lag)
        return;
    buffer_release(&lag->events);
    event_free(lag->wait_timer);
    free(lag);
}

static void ask(struct session *session)
{
    struct timespec now;

    if (session->lag->asked_at)
        return;
    clock_gettime(CLOCK_MONOTONIC, &now);
    session->lag->asked_at = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    evtimer_add(session->lag->wait_timer, CLOCK_DELAY(SYNC_TIMEOUT_MS));
    if (session->peer)
        channel_send(session->peer->channel, fields_new("sync"));
}

bool lag_hold_job(struct job *job)
{
    struct session *session = job->session;

    if (!session->lag || job->budget->job.preexisting || session->phase != SESSION_OPEN)
        return false;
    job->waiting = true;
    session->lag->waiting++;
    ask(session);
    return true;
}

bool lag_hold_event(struct job *job, const struct probe_event *event, const char *argv, size_t length)
{
    struct lag *lag = job->session->lag;

    if (!job->waiting)
        return false;
    buffer_add(&lag->events, &(struct held){*event, length}, sizeof(struct held));
    buffer_add(&lag->events, argv, length);
    if (lag->events.length > MOST_HELD)
        event_active(lag->wait_timer, EV_TIMEOUT, 0);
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
    const struct call_list *lists[] = {&session->retiring, &session->recent, &session->in_flight};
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
    CLEANUP(buffer_release) struct buffer events = session->lag->events;
    struct held held;

    session->lag->events = (struct buffer){0};
    for (size_t at = 0; at < events.length; at += sizeof(held) + held.length) {
        memcpy(&held, events.data + at, sizeof(held));
        watch_handle(session->daemon, &held.event, events.data + at + sizeof(held), held.length);
    }
}

static void catch_up_to(struct session *session, uint64_t time)
{
    struct lag *lag = session->lag;
    struct job *job;

    lag->asked_at = 0;
    evtimer_del(lag->wait_timer);
    TAILQ_FOREACH(job, &session->jobs, link) {
        if (!job->waiting || job->budget->job.born > time)
            continue;
        job->waiting = false;
        lag->waiting--;
        job->budget->job.epoch = epoch_at(session, (int64_t)(job->budget->job.born / 1000));
        /* With no word from the tap, any call may be its own. */
        job->unowned =
            seizure_allowance(session, time == UINT64_MAX ? &lag->provisional : &session->seizure->resources);
        attribution_at_fork(job);
    }
    replay(session);
    if (lag->waiting)
        ask(session);
    session_touch(session);
}

void lag_flush(struct session *session)
{
    if (session->lag)
        catch_up_to(session, UINT64_MAX);
}

int lag_on_synced(struct peer *peer, const cJSON *message, struct error *error)
{
    struct session *session = peer->session;

    (void)message, (void)error;
    if (!session || !session->lag || !session->lag->asked_at)
        return 0;
    watch_catch_up(session->daemon);
    catch_up_to(session, session->lag->asked_at);
    return 0;
}
