#include "daemon/main/setup.h"

#include <assert.h>

#include "daemon/conn/store_queue.h"

/* Events reach the features in this order. The audit log is before the gate's connection, so that the log is
 * complete when the gate hears that its session has closed. Escapes are before cgroups, so that their
 * warning precedes the answer to `enrol`. Kubernetes is before the `fence` rules, so that those find the pods
 * that a new ceiling selects. The history is before the dashboard, so that it has finished the dashboard's
 * requests when that stops. */
#define FEATURES(X) \
    X(audit_events_feature) \
    X(journal_feature) \
    X(recent_stops_feature) \
    X(log_query_feature) \
    X(history_feature) \
    X(user_metrics_feature) \
    X(gate_connection_feature) \
    X(restart_feature) \
    X(containers_feature) \
    X(podman_helpers_feature) \
    X(escapes_feature) \
    X(cgroups_feature) \
    X(memory_feature) \
    X(waiting_feature) \
    X(lending_feature) \
    X(disk_feature) \
    X(sandboxes_feature) \
    X(approvals_feature) \
    X(tap_sync_feature) \
    X(rule_tap_feature) \
    X(attach_feature) \
    X(agent_feature) \
    X(rule_gate_feature) \
    X(kubernetes_feature) \
    X(fence_feature) \
    X(reload_feature) \
    X(dashboard_feature) \
    X(session_list_feature) \
    X(api_feature)

#define DECLARE(name) extern struct feature name;
#define ADDRESS(name) &(name),

FEATURES(DECLARE)

static struct feature *const features[] = {FEATURES(ADDRESS) NULL};

int daemon_check_options(const struct daemon_options *options, struct error *error)
{
    return CALL_UNTIL_ANSWER(features, check_options, options, error);
}

int daemon_check_files(const struct daemon_options *options, struct error *error)
{
    return CALL_UNTIL_ANSWER(features, check_files, options, error);
}

static void add_features(struct services *services)
{
    for (size_t i = 0; features[i]; i++) {
        daemon_subscribe(&services->daemon, &features[i]->events);
        services->features[i] = features[i];
        for (enum control_op op = 0; op < OP_COUNT; op++) {
            assert(!services->handlers[op] || !features[i]->requests[op]);
            services->handlers[op] = services->handlers[op] ?: features[i]->requests[op];
        }
    }
}

static int open_stores(struct services *services, const struct daemon_options *options, struct error *error)
{
    int r = options->audit_path ? audit_open(services->daemon.base, options->audit_path, options->audit_size,
                                             &services->audit, error)
                                : 0;

    if (r == 0 && options->audit_copy_path)
        r = audit_open_copy(services->audit, options->audit_copy_path, error);
    r = r ?: state_open(options->state_path, !options->is_private, &services->state, error);
    if (r < 0)
        return r;
    services->ledger = ledger_new(state_database(services->state));
    if (options->counters.port)
        services->store_queue = store_queue_new(services, &options->counters);
    return 0;
}

static void close_stores(struct services *services)
{
    store_queue_free(services->store_queue);
    services->store_queue = NULL;
    ledger_free(TAKE(services->ledger));
    state_free(TAKE(services->state));
    audit_free(TAKE(services->audit));
}

int daemon_new(const struct daemon_options *options, struct daemon **created, struct error *error)
{
    struct services *services = memory_new(1, sizeof(*services));
    struct daemon *daemon = &services->daemon;

    TAILQ_INIT(&services->connections);
    services->max_sessions = 1;
    add_features(services);

    int r = daemon_init(daemon, options->is_private, options->no_probe, error);

    r = r ?: open_stores(services, options, error);
    r = r ?: ASK_FEATURES(daemon, start, services, options, error);
    if (r < 0) {
        daemon_free(daemon);
        return r;
    }
    *created = daemon;
    return 0;
}

void daemon_shut_down(struct daemon *daemon, const char *reason)
{
    services_of(daemon)->max_sessions = 0;
    daemon_end_sessions(daemon, reason);
}

void daemon_hand_over(struct daemon *daemon)
{
    TELL_FEATURES(daemon, stop_listening, services_of(daemon));
    close_stores(services_of(daemon));
}

void daemon_free(struct daemon *daemon)
{
    struct services *services = services_of(daemon);

    if (!daemon)
        return;
    TELL_FEATURES(daemon, stop_listening, services);
    TELL_FEATURES(daemon, stop_work, services);
    TAILQ_FOREACH_SAFE(session, &daemon->sessions, link)
        session_free(session);
    TAILQ_FOREACH_SAFE(connection, &services->connections, link)
        connection_free(connection);
    TELL_FEATURES(daemon, release, services);
    notifier_free(services->notifier);
    close_stores(services);
    event_release(services->ledger_retry);
    daemon_release(daemon);
    free(services);
}
