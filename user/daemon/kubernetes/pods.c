#include "daemon/kubernetes/pods.h"

#include "base/clock.h"
#include "base/text.h"
#include "daemon/conn/services.h"
#include "daemon/core/probe_events.h"
#include "probe/pod_rules.h"
#include "protocol/fields.h"

#define MIRROR_ANNOTATION "kubernetes.io/config.mirror"

enum {
    TIDY_INTERVAL_MS = 500,
};

struct pod *pods_find(const struct pods *pods, const struct pod_name *name)
{
    return name ? table_get(&pods->by_uid, name->uid, POD_UID_LENGTH) : NULL;
}

struct pod *pods_get(struct pods *pods, const struct pod_name *name)
{
    struct pod *pod = pods_find(pods, name);

    if (pod)
        return pod;
    pod = memory_new(1, sizeof(*pod));
    pod->name = *name;
    *pod->name.container = '\0';
    table_put(&pods->by_uid, name->uid, POD_UID_LENGTH, pod);
    TAILQ_INSERT_TAIL(&pods->all, pod, link);
    return pod;
}

static void pod_free(void *item)
{
    struct pod *pod = item;

    pod_socket_close(&pod->socket);
    free(pod->labels);
    table_release(&pod->containers, free);
    free(pod);
}

static void tidy_soon(struct pods *pods)
{
    if (!evtimer_pending(pods->tidy, NULL))
        evtimer_add(pods->tidy, CLOCK_DELAY(TIDY_INTERVAL_MS));
}

static const char *read_label(const void *labels, const char *key)
{
    return fields_text(labels, key);
}

static void refuse(struct pod *pod, const char *cause)
{
    if (!pod->is_refused)
        log_error(0, "pod %s/%s is not fenced: %s", pod->name.namespace, pod->name.name, cause);
    pod->is_refused = true;
}

/* Another namespace that has the same uid as this one, or NULL. */
static const char *find_namespace_with_same_uid(const struct pods *pods, const char *namespace)
{
    uid_t uid = pod_namespace_uid(namespace);
    const char *overridden = namespace;
    const struct pod *other;

    TAILQ_FOREACH(other, &pods->all, link) {
        if ((other->is_selected || other->has_sidecar) && !text_equal(other->name.namespace, namespace) &&
            pod_namespace_uid(other->name.namespace) == uid)
            return other->name.namespace;
    }
    (void)policy_find_namespace_override(ceiling_policy(pods->daemon->ceiling), uid, &overridden);
    return text_equal(overridden, namespace) ? NULL : overridden;
}

/* Two namespaces with one uid would share their counters and their ceiling. Whoever may choose a namespace's
 * name can bring that about. */
static bool has_own_uid(struct pods *pods, struct pod *pod)
{
    const char *rival = find_namespace_with_same_uid(pods, pod->name.namespace);

    if (!rival)
        return true;

    CLEANUP(freep)
    char *cause = memory_format("its namespace has the same uid as the namespace %s; rename one", rival);

    refuse(pod, cause);
    return false;
}

static void set_selected(struct pods *pods, struct pod *pod, bool is_selected)
{
    const struct daemon *daemon = pods->daemon;
    int override = policy_find_namespace_override(ceiling_policy(daemon->ceiling),
                                                  pod_namespace_uid(pod->name.namespace), NULL);

    if (is_selected && pod_rules_add(daemon->probe, &pod->name, override) < 0) {
        refuse(pod, "the probe has no room for another pod");
        is_selected = pod->is_selected;
    }
    if (!is_selected && pod->is_selected)
        pod_rules_remove(daemon->probe, &pod->name);
    pods->selection_changed |= is_selected != pod->is_selected;
    pod->is_selected = is_selected;
}

/* A pod whose labels are not known stays as the earlier daemon left it. */
static void judge(struct pods *pods, struct pod *pod)
{
    bool has_sidecar = pod->has_sidecar;
    bool is_selected = pod->is_selected;

    if (pod->labels) {
        CLEANUP(cJSON_Deletep) cJSON *labels = cJSON_Parse(pod->labels);

        has_sidecar = text_equal(read_label(labels, SIDECAR_LABEL) ?: "", SIDECAR_VALUE);
        is_selected = !has_sidecar && policy_selects_pod(ceiling_policy(pods->daemon->ceiling),
                                                         pod->name.namespace, read_label, labels);
    }
    if ((has_sidecar || is_selected) && pod->is_static)
        refuse(pod, "it is a static pod, whose uid on the node is not the one that the API server knows");
    if ((has_sidecar || is_selected) && (pod->is_static || !has_own_uid(pods, pod)))
        has_sidecar = is_selected = false;
    set_selected(pods, pod, is_selected);
    pod->has_sidecar = has_sidecar;
    if (!has_sidecar)
        pod_socket_close(&pod->socket);
    tidy_soon(pods);
}

/* No rule takes a process that is in a session, and an operator's `attach` may only be watching. */
static void end_attached_sessions(const struct pods *pods)
{
    struct session *session;

    TAILQ_FOREACH(session, &pods->daemon->sessions, link) {
        const struct pod *pod = pods_find(pods, session->pod);

        if (pod && pod->is_selected && !user_is_namespace(pods->daemon, session->uid) &&
            session->phase == SESSION_OPEN)
            session_fail(session, "a rule of the ceiling now fences this pod");
    }
}

static void announce_selection(struct pods *pods)
{
    if (!pods->selection_changed)
        return;
    pods->selection_changed = false;
    end_attached_sessions(pods);
    TELL_FEATURES(pods->daemon, selected_pods_changed, pods->daemon);
}

static bool read_name(const cJSON *metadata, struct pod_name *name)
{
    return pod_name_set(name, fields_text(metadata, "uid"), fields_text(metadata, "namespace"),
                        fields_text(metadata, "name"));
}

static void on_changed(void *context, const cJSON *metadata)
{
    struct pods *pods = context;
    struct pod_name name;

    if (!read_name(metadata, &name))
        return;

    struct pod *pod = pods_get(pods, &name);

    free(pod->labels);
    pod->labels =
        fields_get(metadata, "labels") ? fields_print(fields_get(metadata, "labels")) : memory_copy("{}");
    pod->is_static = fields_get(fields_get(metadata, "annotations"), MIRROR_ANNOTATION);
    pod->is_missing = pod->is_deleted = false;
    judge(pods, pod);
    announce_selection(pods);
}

/* Its containers may outlive it, and keep their limits meanwhile. */
static void on_deleted(void *context, const cJSON *metadata)
{
    struct pod_name name;
    struct pod *pod = read_name(metadata, &name) ? pods_find(context, &name) : NULL;

    if (pod)
        pod->is_deleted = true;
    tidy_soon(context);
}

static void on_listing_begins(void *context)
{
    struct pods *pods = context;
    struct pod *pod;

    TAILQ_FOREACH(pod, &pods->all, link)
        pod->is_missing = true;
}

static void on_listing_ends(void *context)
{
    struct pods *pods = context;
    struct pod *pod;

    TAILQ_FOREACH(pod, &pods->all, link)
        pod->is_deleted |= pod->is_missing;
    tidy_soon(pods);
}

const struct watch_handlers pods_handlers = {on_listing_begins, on_listing_ends, on_changed, on_deleted};

static bool has_session(const struct pods *pods, const struct pod *pod)
{
    const struct session *session;

    TAILQ_FOREACH(session, &pods->daemon->sessions, link) {
        if (pod_is(session->pod, &pod->name))
            return true;
    }
    return false;
}

static void forget(struct pods *pods, struct pod *pod)
{
    if (pod->is_selected)
        pod_rules_remove(pods->daemon->probe, &pod->name);
    TAILQ_REMOVE(&pods->all, pod, link);
    table_remove(&pods->by_uid, pod->name.uid, POD_UID_LENGTH);
    pod_free(pod);
}

static bool has_pod_in_namespace(const struct pods *pods, uid_t uid)
{
    const struct pod *pod;

    TAILQ_FOREACH(pod, &pods->all, link) {
        if (pod_namespace_uid(pod->name.namespace) == uid)
            return true;
    }
    return false;
}

/* Forgets the pods that are gone, and their namespaces, which would otherwise fill the probe's table of
 * users. The kubelet makes a pod's volumes some time after the pod, so this also opens the sidecars' sockets.
 */
static void tidy(struct pods *pods)
{
    struct daemon *daemon = pods->daemon;

    /* A pod may have a session that only the probe knows of. */
    probe_events_catch_up(daemon);
    TAILQ_FOREACH_SAFE(pod, &pods->all, link) {
        if (pod->is_deleted && !pod->search && !has_session(pods, pod)) {
            forget(pods, pod);
            continue;
        }
        if (pod->has_sidecar)
            pod_socket_keep_open(&pod->socket, daemon, pods->kubelet_path, &pod->name);
        if (pod->has_sidecar || pod->is_deleted)
            tidy_soon(pods);
    }
    TAILQ_FOREACH_SAFE(user, &daemon->users, link) {
        if (user_is_namespace(daemon, user->uid) && !user->session_count &&
            !has_pod_in_namespace(pods, user->uid) && !(user->budget && budget_running(user->budget)))
            user_remove_namespace(user);
    }
}

DEFINE_CALLBACK(on_tidy_due, tidy)

const struct pod *pods_find_by_process(struct pods *pods, pid_t pid)
{
    const struct pod *pod;

    TAILQ_FOREACH(pod, &pods->all, link) {
        if (pod_has_process(&pod->name, pid))
            return pod;
    }
    return NULL;
}

void pods_expect_sidecar(struct pods *pods, const struct pod_name *name)
{
    pods_get(pods, name)->has_sidecar = true;
}

static void adopt_selected(struct pods *pods)
{
    CLEANUP(buffer_release) struct buffer names = {0};

    pod_rules_list(pods->daemon->probe, &names);
    for (size_t at = 0; at < names.length; at += sizeof(struct pod_name))
        pods_get(pods, (const struct pod_name *)(names.data + at))->is_selected = true;
}

void pods_follow_ceiling(struct pods *pods)
{
    struct pod *pod;

    if (!pods->has_ceiling)
        adopt_selected(pods);
    pods->has_ceiling = true;
    TAILQ_FOREACH(pod, &pods->all, link)
        judge(pods, pod);
    end_attached_sessions(pods);
    /* The `fence` rules are about to be applied to all that runs in any case. */
    pods->selection_changed = false;
}

void pods_init(struct pods *pods, struct daemon *daemon, const char *kubelet_path)
{
    *pods = (struct pods){daemon, kubelet_path, .tidy = daemon_timer(daemon, on_tidy_due, pods)};
    TAILQ_INIT(&pods->all);
}

void pods_stop_listening(struct pods *pods)
{
    struct pod *pod;

    TAILQ_FOREACH(pod, &pods->all, link)
        pod_socket_close(&pod->socket);
    evtimer_del(pods->tidy);
}

void pods_release(struct pods *pods)
{
    table_release(&pods->by_uid, pod_free);
    event_free(pods->tidy);
}
