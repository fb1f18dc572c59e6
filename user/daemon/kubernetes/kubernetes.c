/* A daemon on a node of Kubernetes: `--node`. docs/internals/kubernetes.md explains its parts. */
#include <errno.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/proc/procfs.h"
#include "base/text.h"
#include "daemon/conn/call_check.h"
#include "daemon/conn/metric_head.h"
#include "daemon/kubernetes/pod_metrics.h"
#include "daemon/kubernetes/server_search.h"
#include "daemon/kubernetes/stop_events.h"

#define KUBELET_PATH "/var/lib/kubelet"
#define CGROUP_PATH "/sys/fs/cgroup"

struct kubernetes {
    struct api api;
    struct pods pods;
    struct watch *pod_watch;
    struct watch *config_map_watch; /* NULL with no --unload-with */
    bool has_seen_config_map;       /* in the present listing */
    struct stop_events stop_events;
    struct worker *worker;
};

/* Its data on the daemon is a struct kubernetes, or NULL with no --node. */
extern struct feature kubernetes_feature;

static struct kubernetes *kubernetes_of(const struct daemon *daemon)
{
    return FEATURE_DATA(daemon, kubernetes_feature);
}

/* The name of the ConfigMap in the text of --unload-with, or NULL if that is malformed. */
static const char *config_map_name(const char *text)
{
    const char *slash = strchr(text, '/');
    CLEANUP(freep) char *namespace = slash ? memory_copy_n(text, (size_t)(slash - text)) : NULL;

    return pod_is_namespace_name(namespace) && pod_is_object_name(slash + 1) ? slash + 1 : NULL;
}

static int check_options(const struct daemon_options *all, struct error *error)
{
    const struct kubernetes_options *options = &all->kubernetes;

    if (!options->node &&
        (options->api_url || options->account_path || options->kubelet_path || options->unload_with))
        return error_set(error, -EINVAL,
                         "--api-server, --api-account, --kubelet-dir and --unload-with go only with --node");
    if (options->node && !pod_is_object_name(options->node))
        return error_set(error, -EINVAL, "--node takes the name that `kubectl get nodes` shows, not \"%s\"",
                         options->node);
    if (options->unload_with && !config_map_name(options->unload_with))
        return error_set(error, -EINVAL, "--unload-with takes NAMESPACE/NAME, not \"%s\"",
                         options->unload_with);
    return 0;
}

static void on_config_map_changed(void *daemon, const cJSON *metadata)
{
    (void)metadata;
    kubernetes_of(daemon)->has_seen_config_map = true;
    services_of(daemon)->is_uninstalled = false;
}

static void on_config_map_deleted(void *daemon, const cJSON *metadata)
{
    (void)metadata;
    if (!services_of(daemon)->is_uninstalled)
        log_notice(
            "the ConfigMap of --unload-with is gone, so the daemon will unload its probe when it stops");
    services_of(daemon)->is_uninstalled = true;
}

static void on_config_map_listing_begins(void *daemon)
{
    kubernetes_of(daemon)->has_seen_config_map = false;
}

static void on_config_map_listing_ends(void *daemon)
{
    if (!kubernetes_of(daemon)->has_seen_config_map)
        on_config_map_deleted(daemon, NULL);
}

static struct watch *watch_config_map(struct services *services, const char *given)
{
    static const struct watch_handlers handlers = {on_config_map_listing_begins, on_config_map_listing_ends,
                                                   on_config_map_changed, on_config_map_deleted};
    CLEANUP(freep)
    char *path = memory_format("/api/v1/namespaces/%.*s/configmaps?fieldSelector=metadata.name%%3D%s",
                               (int)strcspn(given, "/"), given, config_map_name(given));

    return watch_new(&kubernetes_of(&services->daemon)->api, services->daemon.base, path,
                     "an uninstall would leave the probe loaded", &handlers, &services->daemon);
}

static int start(struct services *services, const struct daemon_options *all, struct error *error)
{
    const struct kubernetes_options *options = &all->kubernetes;
    struct daemon *daemon = &services->daemon;
    struct statfs cgroups;

    if (!options->node)
        return 0;
    if (statfs(CGROUP_PATH, &cgroups) < 0 || cgroups.f_type != CGROUP2_SUPER_MAGIC)
        return error_set(error, -ENOTSUP,
                         "--node needs cgroup v2 at " CGROUP_PATH ", to tell whose a process is");

    struct kubernetes *kubernetes = FEATURE_DATA(daemon, kubernetes_feature) =
        memory_new(1, sizeof(*kubernetes));
    CLEANUP(freep)
    char *path = memory_format(
        "/api/v1/pods?fieldSelector=spec.nodeName%%3D%s,status.phase!%%3DSucceeded,status.phase!%%3DFailed",
        options->node);

    daemon->follows_pods = true;
    pods_init(&kubernetes->pods, daemon, options->kubelet_path ?: KUBELET_PATH);
    stop_events_init(&kubernetes->stop_events, &kubernetes->api, options->node);
    kubernetes->worker = worker_new(daemon->base);

    int r = api_open(&kubernetes->api, daemon->base, options, error);

    if (r < 0)
        return r;
    kubernetes->pod_watch = watch_new(&kubernetes->api, daemon->base, path,
                                      "new pods are not fenced, and their sidecars get no socket",
                                      &pods_handlers, &kubernetes->pods);
    if (options->unload_with)
        kubernetes->config_map_watch = watch_config_map(services, options->unload_with);
    return 0;
}

static void stop_listening(struct services *services)
{
    if (kubernetes_of(&services->daemon))
        pods_stop_listening(&kubernetes_of(&services->daemon)->pods);
}

static void stop_work(struct services *services)
{
    if (kubernetes_of(&services->daemon))
        worker_free(TAKE(kubernetes_of(&services->daemon)->worker));
}

static void release(struct services *services)
{
    CLEANUP(freep) struct kubernetes *kubernetes = kubernetes_of(&services->daemon);

    if (!kubernetes)
        return;
    watch_free(kubernetes->pod_watch);
    watch_free(kubernetes->config_map_watch);
    stop_events_release(&kubernetes->stop_events);
    pods_release(&kubernetes->pods);
    api_release(&kubernetes->api);
}

static void on_ceiling_set(struct daemon *daemon)
{
    if (kubernetes_of(daemon))
        pods_follow_ceiling(&kubernetes_of(daemon)->pods);
    else if (policy_has_pod_rules(ceiling_policy(daemon->ceiling)))
        log_error(0, "%s: the rules with `pods` are not enforced, because the daemon has no --node",
                  ceiling_path(daemon->ceiling));
}

static void on_session_adopted(struct session *session)
{
    if (kubernetes_of(session->daemon) && session->pod && !session->fenced_as &&
        user_is_namespace(session->daemon, session->uid))
        pods_expect_sidecar(&kubernetes_of(session->daemon)->pods, session->pod);
}

/* An operator's `attach` stays the operator's, but its records name the pod. */
static void on_server_attaching(struct session *session, int pidfd)
{
    struct kubernetes *kubernetes = kubernetes_of(session->daemon);
    const struct pod *pod =
        kubernetes && !session->pod ? pods_find_by_process(&kubernetes->pods, procfs_pidfd_pid(pidfd)) : NULL;

    if (pod)
        session_set_pod(session, &pod->name);
}

static void on_call_decided(const struct client *client, const struct call_decision *decision)
{
    const struct kubernetes *kubernetes = kubernetes_of(client->session->daemon);

    if (!kubernetes)
        return;
    pod_metrics_add(&kubernetes->pods, client->session, POD_CALLS, 1);
    pod_metrics_add(&kubernetes->pods, client->session, POD_DENIALS,
                    call_decision_denies(client->session, decision));
}

static void on_limit_hit(const struct session *session, const struct call *call, const struct job *job,
                         const struct breach *breach, enum limit_action action)
{
    struct kubernetes *kubernetes = kubernetes_of(session->daemon);

    (void)call, (void)job;
    if (!kubernetes || !session->pod || action != LIMIT_ACTION_KILL)
        return;

    struct pod *pod = pods_get(&kubernetes->pods, session->pod);

    pod_metrics_add(&kubernetes->pods, session, POD_STOPS, 1);
    stop_events_send(&kubernetes->stop_events, pod, session,
                     breach->message ?: resource_name(breach->resource));
}

static int on_find_server(const struct control_request *request, struct error *error)
{
    const struct kubernetes *kubernetes = kubernetes_of(request->connection->daemon);
    struct pod *pod = kubernetes ? pods_find(&kubernetes->pods, request->connection->pod) : NULL;

    if (!pod)
        return error_set(error, -EPERM, "only a pod's sidecar may ask for its server");
    return server_search_begin(pod, kubernetes->worker, request, error);
}

static void on_connection_closing(struct connection *connection)
{
    if (kubernetes_of(connection->daemon))
        server_search_forget(&kubernetes_of(connection->daemon)->pods, connection);
}

static void write_metrics(const struct daemon *daemon, struct buffer *out)
{
    struct kubernetes *kubernetes = kubernetes_of(daemon);

    if (!kubernetes)
        return;
    metric_head_add(out, "kubernetes_", "up", "gauge", "Whether the daemon hears of its node's pods.");
    buffer_add_format(out, "forkfence_kubernetes_up %d\n", watch_is_current(kubernetes->pod_watch));
    pod_metrics_write(&kubernetes->pods, out);
}

struct feature kubernetes_feature = {
    .events.ceiling_set = on_ceiling_set,
    .events.call_decided = on_call_decided,
    .events.limit_hit = on_limit_hit,
    .requests[OP_FIND_SERVER] = on_find_server,
    .check_options = check_options,
    .start = start,
    .stop_listening = stop_listening,
    .stop_work = stop_work,
    .release = release,
    .connection_closing = on_connection_closing,
    .server_attaching = on_server_attaching,
    .session_adopted = on_session_adopted,
    .write_metrics = write_metrics,
};
