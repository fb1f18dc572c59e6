#include "daemon/core/daemon.h"

#include <errno.h>

#include "base/clock.h"
#include "base/io/worker.h"
#include "daemon/cgroups/session_cgroup.h"
#include "daemon/conn/connection.h"
#include "daemon/conn/store_queue.h"
#include "daemon/core/probe_events.h"
#include "daemon/core/session.h"
#include "daemon/core/shared_limits.h"
#include "daemon/memory/smaps_sampler.h"
#include "daemon/report/recent_stops.h"
#include "protocol/fields.h"

enum {
    FEWEST_SLOTS = 1 << 13,
    MOST_SLOTS = 1 << 16,
    SLOTS_PER_PROCESS = 4, /* jobs outlast their processes until those are reaped */
    RING_BYTES_PER_SLOT = 64,
    LARGEST_RING = 1 << 20,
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

int daemon_new(const struct daemon_options *options, struct daemon **created, struct error *error)
{
    struct daemon *daemon = memory_new(1, sizeof(*daemon));
    int r = 0;

    TAILQ_INIT(&daemon->sessions);
    TAILQ_INIT(&daemon->unsettled);
    TAILQ_INIT(&daemon->connections);
    TAILQ_INIT(&daemon->containers);
    TAILQ_INIT(&daemon->approvals);
    TAILQ_INIT(&daemon->stops);
    daemon->max_sessions = 1;
    daemon->is_private = options->is_private;
    daemon->leaving = options->is_private;
    daemon->no_probe = options->no_probe;
    daemon->base = event_base_new();
    if (!daemon->base)
        r = error_set(error, -EMFILE, "cannot create an event loop: too many open files");
    else if (options->audit_path)
        r = audit_open(daemon->base, options->audit_path, options->audit_size, &daemon->audit, error);
    if (r == 0)
        r = cgroup_config_new(daemon->base, options->cgroup_path, &daemon->cgroup_config, error);
    if (r == 0)
        r = state_open(options->state_path, !options->is_private, &daemon->state, error);
    if (r < 0) {
        daemon_free(daemon);
        return r;
    }
    daemon->ledger = ledger_new(state_database(daemon->state));
    if (options->counters.port)
        daemon->store_queue = store_queue_new(daemon, &options->counters);
    daemon->settle = daemon_timer(daemon, on_settle, daemon);
    daemon->sampler = sampler_new(daemon);
    daemon->subscriber = options->subscriber;
    r = daemon->subscriber ? daemon->subscriber->start(daemon->subscriber, daemon, error) : 0;
    if (r < 0) {
        daemon_free(daemon);
        return r;
    }
    *created = daemon;
    return 0;
}

static void limit_host(struct daemon *daemon)
{
    struct resources *resources = &daemon->host.resources;
    struct resources given = ceiling_host(daemon->ceiling);
    struct resources capacity = {0};

    daemon->host = limits_unlimited();
    /* A private daemon's one session has this default already, and may lift it. */
    if (!daemon->is_private) {
        struct host_capacity machine = host_capacity_read(1);

        resources_set(resources, RESOURCE_MEMORY, resources_default_session(&machine).value[RESOURCE_MEMORY]);
    }
    resources_overlay(resources, &given);
    /* Whatever the policies say, the processes must fit in the probe's tables. */
    resources_set(&capacity, RESOURCE_PROCESSES, daemon->probe->slots - daemon->probe->slots / 8);
    resources_clamp(resources, &capacity);

    struct budget_limits limits = limits_for_probe(&daemon->host);

    budget_set_limits(budget_at(daemon->probe, BUDGET_HOST), &limits);
}

void daemon_set_ceiling(struct daemon *daemon, struct ceiling *ceiling)
{
    struct session *session;

    ceiling_free(daemon->ceiling);
    daemon->ceiling = ceiling;
    if (daemon->probe)
        limit_host(daemon);
    TAILQ_FOREACH(session, &daemon->sessions, link) {
        session_apply_limits(session);
        if (session->connection)
            connection_send_with_ceiling(session->connection, fields_new("ceiling"));
    }
}

void daemon_end_sessions(struct daemon *daemon, const char *reason)
{
    struct session *session;

    daemon->max_sessions = 0;
    daemon->leaving = true;
    TAILQ_FOREACH(session, &daemon->sessions, link) {
        connection_fail(session->connection, reason);
        session_terminate(session);
        session_touch(session);
    }
}

int daemon_arm(struct daemon *daemon, uint64_t processes, const char *pin_path, struct error *error)
{
    struct probe_options options = {
        .slots = FEWEST_SLOTS,
        .mechanism = getenv("FORKFENCE_MECHANISM"),
        .pin_path = pin_path,
    };

    while (options.slots < MOST_SLOTS && options.slots / SLOTS_PER_PROCESS < processes)
        options.slots *= 2;
    options.ring_size = options.slots * RING_BYTES_PER_SLOT;
    if (options.ring_size > LARGEST_RING)
        options.ring_size = LARGEST_RING;

    int r = probe_open(&options, &daemon->probe, error);

    if (r < 0)
        return r;
    daemon->pinned = pin_path;
    daemon->jobs = memory_new(daemon->probe->slots, sizeof(struct job *));
    limit_host(daemon);
    probe_events_start(daemon);
    return 0;
}

static void stop_subscriber(struct daemon *daemon)
{
    struct subscriber *subscriber = TAKE(daemon->subscriber);

    if (subscriber)
        subscriber->stop(subscriber);
}

void daemon_hand_over(struct daemon *daemon)
{
    stop_subscriber(daemon);
    store_queue_free(daemon->store_queue);
    daemon->store_queue = NULL;
    ledger_free(TAKE(daemon->ledger));
    state_free(TAKE(daemon->state));
    audit_free(TAKE(daemon->audit));
}

void daemon_free(struct daemon *daemon)
{
    if (!daemon)
        return;
    stop_subscriber(daemon);
    worker_free(daemon->walk_worker);
    worker_free(daemon->release_worker);
    TAILQ_FOREACH_SAFE(session, &daemon->sessions, link)
        session_free(session);
    TAILQ_FOREACH_SAFE(connection, &daemon->connections, link)
        connection_free(connection);
    worker_free(daemon->log_worker);
    recent_stops_release(daemon);
    notifier_free(daemon->notifier);
    store_queue_free(daemon->store_queue);
    ledger_free(daemon->ledger);
    state_free(daemon->state);
    ceiling_free(daemon->ceiling);
    sampler_free(daemon->sampler);
    cgroup_config_free(daemon->cgroup_config);
    worker_free(daemon->engine_worker);
    event_release(daemon->settle);
    event_release(daemon->ledger_retry);
    event_release(daemon->events_readable);
    event_release(daemon->events_batch);
    event_release(daemon->reaper);
    table_release(&daemon->killed, NULL);
    shared_limit_release(&daemon->limit_state);
    audit_free(daemon->audit);
    probe_free(daemon->probe);
    if (daemon->base)
        event_base_free(daemon->base);
    free(daemon->jobs);
    free(daemon);
}
