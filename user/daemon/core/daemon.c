#include "daemon/core/daemon.h"

#include <assert.h>
#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/core/budget_limits.h"
#include "daemon/core/probe_events.h"
#include "daemon/core/session.h"
#include "daemon/core/shared_limits.h"

enum {
    MIN_SLOTS = 1 << 13,
    MAX_SLOTS = 1 << 16,
    SLOTS_PER_PROCESS = 4, /* jobs outlast their processes until those are reaped */
    RING_BYTES_PER_SLOT = 64,
    MAX_RING_BYTES = 1 << 20,
};

struct event *daemon_timer(struct daemon *daemon, event_callback_fn callback, void *context)
{
    return timer_new(daemon->base, callback, context);
}

void daemon_set_deadline(struct event *timer, int64_t start, uint64_t timeout)
{
    if (timeout == RESOURCE_UNLIMITED) {
        evtimer_del(timer);
        return;
    }

    int64_t left = start + (int64_t)timeout - clock_monotonic();

    left = left < 0 ? 0 : left;
    evtimer_add(timer, CLOCK_DELAY(left));
}

static void settle(struct daemon *daemon)
{
    struct session *session;

    while ((session = TAILQ_FIRST(&daemon->unsettled)))
        session_settle(session);
}

DEFINE_CALLBACK(on_settle, settle)

int daemon_init(struct daemon *daemon, bool is_private, bool no_probe, struct error *error)
{
    TAILQ_INIT(&daemon->users);
    TAILQ_INIT(&daemon->sessions);
    TAILQ_INIT(&daemon->unsettled);
    TAILQ_INIT(&daemon->external_jobs);
    daemon->is_private = is_private;
    daemon->leaving = is_private;
    daemon->no_probe = no_probe;
    daemon->base = event_base_new();
    if (!daemon->base)
        return error_set(error, -EMFILE, "cannot create an event loop: too many open files");
    daemon->settle = daemon_timer(daemon, on_settle, daemon);
    return 0;
}

void daemon_subscribe(struct daemon *daemon, struct subscriber *subscriber)
{
    size_t index = 0;

    while (daemon->subscribers[index])
        index++;
    assert(index < MAX_SUBSCRIBERS);
    subscriber->index = index;
    daemon->subscribers[index] = subscriber;
}

struct session *daemon_find_session(const struct daemon *daemon, const char *id)
{
    struct session *session;

    TAILQ_FOREACH(session, &daemon->sessions, link) {
        if (id && text_equal(session->id, id))
            break;
    }
    return session;
}

static void limit_host(struct daemon *daemon)
{
    struct resources *resources = &daemon->host.resources;
    struct resources given = ceiling_host(daemon->ceiling);
    struct resources capacity = {0};

    daemon->host = limits_unlimited();
    /* A private daemon's one session has this default already, and may lift it. */
    if (!daemon->is_private) {
        struct host_capacity host = host_capacity_read(1);

        resources_set(resources, RESOURCE_MEMORY, resources_default_session(&host).value[RESOURCE_MEMORY]);
    }
    resources_overlay(resources, &given);
    /* Whatever the policies say, the processes must fit in the probe's tables. */
    resources_set(&capacity, RESOURCE_PROCESSES, budget_room(daemon->probe));
    resources_clamp(resources, &capacity);
    budget_apply_limits(daemon->probe, budget_at(daemon->probe, BUDGET_HOST), &daemon->host);
}

void daemon_set_ceiling(struct daemon *daemon, struct ceiling *ceiling)
{
    ceiling_free(daemon->ceiling);
    daemon->ceiling = ceiling;
    if (daemon->probe)
        limit_host(daemon);
    /* If a probe is still to come, daemon_arm() does this, with the users that the probe knows. */
    if (daemon->probe || daemon->no_probe)
        users_follow_ceiling(daemon);
    if (daemon->probe)
        PUBLISH(daemon, ceiling_set, daemon);
}

void daemon_end_sessions(struct daemon *daemon, const char *reason)
{
    struct session *session;

    daemon->leaving = true;
    TAILQ_FOREACH(session, &daemon->sessions, link) {
        session_fail(session, reason);
        session_touch(session);
    }
}

int daemon_arm(struct daemon *daemon, uint64_t processes, const char *pin_path, struct error *error)
{
    struct probe_options options = {
        .slots = MIN_SLOTS,
        .mechanism = getenv("FORKFENCE_MECHANISM"),
        .pin_path = pin_path,
        .loads_late = daemon->is_private,
        .applies_rules = !daemon->is_private,
    };

    while (options.slots < MAX_SLOTS && options.slots / SLOTS_PER_PROCESS < processes)
        options.slots *= 2;
    options.ring_size = options.slots * RING_BYTES_PER_SLOT;
    if (options.ring_size > MAX_RING_BYTES)
        options.ring_size = MAX_RING_BYTES;

    int r = probe_open(&options, &daemon->probe, error);

    if (r < 0)
        return r;
    fence_rules_show_presence(daemon->probe);
    daemon->pinned = pin_path;
    daemon->jobs = memory_new(daemon->probe->slots, sizeof(struct job *));
    limit_host(daemon);
    if (!daemon->is_private)
        users_follow_ceiling(daemon);
    probe_events_start(daemon);
    PUBLISH(daemon, probe_loaded, daemon);
    return 0;
}

void daemon_release(struct daemon *daemon)
{
    assert(TAILQ_EMPTY(&daemon->sessions));
    users_release(daemon);
    ceiling_free(daemon->ceiling);
    event_release(daemon->settle);
    event_release(daemon->events_readable);
    event_release(daemon->events_batch);
    event_release(daemon->reaper);
    processes_release(&daemon->fresh_processes);
    table_release(&daemon->killed, NULL);
    shared_limit_release(&daemon->limit_state);
    probe_free(daemon->probe);
    if (daemon->base)
        event_base_free(daemon->base);
    free(daemon->jobs);
}
