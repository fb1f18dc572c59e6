#include "daemon/daemon.h"

#include <errno.h>

#include "daemon/pressure.h"
#include "daemon/session.h"
#include "daemon/watch.h"

enum {
    FEWEST_SLOTS = 1 << 13,
    MOST_SLOTS = 1 << 16,
    SLOTS_PER_PROCESS = 4, /* jobs outlast their processes until those are reaped */
    RING_BYTES_PER_SLOT = 64,
    LARGEST_RING = 1 << 20,
};

struct event *daemon_timer(struct daemon *daemon, event_callback_fn callback, void *context)
{
    struct event *timer = evtimer_new(daemon->base, callback, context);

    if (!timer)
        memory_exhausted();
    return timer;
}

void daemon_event_free(struct event *event)
{
    if (event)
        event_free(event);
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
    daemon->is_private = options->is_private;
    daemon->no_probe = options->no_probe;
    daemon->base = event_base_new();
    if (!daemon->base)
        r = error_set(error, -EMFILE, "cannot create an event loop: too many open files");
    else if (options->audit_path)
        r = audit_open(daemon->base, options->audit_path, options->audit_size, &daemon->audit, error);
    if (r == 0)
        r = state_open(options->state_path, !options->is_private, &daemon->state, error);
    if (r < 0) {
        daemon_free(daemon);
        return r;
    }
    daemon->settle = daemon_timer(daemon, on_settle, daemon);
    *created = daemon;
    return 0;
}

/* Whatever the policies say, the processes must fit in the probe's tables. */
static void limit_host(struct daemon *daemon)
{
    struct resources *resources = &daemon->host.resources;

    *resources = resources_default_call();
    resources_set(resources, RESOURCE_PROCESSES, daemon->probe->slots - daemon->probe->slots / 8);

    struct budget_limits limits = allowance_limits(&daemon->host);

    budget_set_limits(budget_at(daemon->probe, BUDGET_HOST), &limits);
}

int daemon_arm(struct daemon *daemon, uint64_t processes, struct error *error)
{
    struct probe_options options = {.slots = FEWEST_SLOTS, .mechanism = getenv("FORKFENCE_MECHANISM")};

    while (options.slots < MOST_SLOTS && options.slots / SLOTS_PER_PROCESS < processes)
        options.slots *= 2;
    options.ring_size = options.slots * RING_BYTES_PER_SLOT;
    if (options.ring_size > LARGEST_RING)
        options.ring_size = LARGEST_RING;

    int r = probe_open(&options, &daemon->probe, error);

    if (r < 0)
        return r;
    daemon->jobs = memory_new(options.slots, sizeof(struct job *));
    limit_host(daemon);
    watch_start(daemon);
    return 0;
}

void daemon_free(struct daemon *daemon)
{
    if (!daemon)
        return;
    /* First, so that the sessions that are still live keep their counters for the next daemon. */
    state_free(TAKE(daemon->state));
    TAILQ_FOREACH_SAFE(session, &daemon->sessions, link)
        session_free(session);
    daemon_event_free(daemon->settle);
    daemon_event_free(daemon->events_readable);
    daemon_event_free(daemon->events_batch);
    daemon_event_free(daemon->reaper);
    pressure_release(&daemon->pressure);
    audit_free(daemon->audit);
    probe_free(daemon->probe);
    if (daemon->base)
        event_base_free(daemon->base);
    free(daemon->jobs);
    free(daemon);
}
