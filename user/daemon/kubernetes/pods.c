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

/* Another namespace that has the same uid as this one. */
struct rival_search {
    const char *namespace;
    const char *rival;
};

static bool find_rival(void *item, void *context)
{
    const struct pod *other = item;
    struct rival_search *search = context;

    if ((other->is_selected || other->has_sidecar) && !text_equal(other->name.namespace, search->namespace) &&
        pod_namespace_uid(other->name.namespace) == pod_namespace_uid(search->namespace))
        search->rival = other->name.namespace;
    return true;
}

/* Two namespaces with one uid would share their counters and their ceiling. Whoever may choose a namespace's
 * name can bring that about. */
static bool has_own_uid(struct pods *pods, struct pod *pod)
{
    struct rival_search search = {pod->name.namespace, pod->name.namespace};

    (void)policy_find_namespace_override(ceiling_policy(pods->daemon->ceiling),
                                         pod_namespace_uid(search.namespace), &search.rival);
    table_filter(&pods->by_uid, find_rival, &search);
    if (text_equal(search.rival, search.namespace))
        return true;

    CLEANUP(freep)
    char *cause =
        memory_format("its namespace has the same uid as the namespace %s; rename one", search.rival);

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

static bool mark_missing(void *pod, void *unused)
{
    (void)unused;
    ((struct pod *)pod)->is_missing = true;
    return true;
}

static bool delete_if_missing(void *item, void *unused)
{
    struct pod *pod = item;

    (void)unused;
    pod->is_deleted |= pod->is_missing;
    return true;
}

static void on_census_begins(void *pods)
{
    table_filter(&((struct pods *)pods)->by_uid, mark_missing, NULL);
}

static void on_census_ends(void *pods)
{
    table_filter(&((struct pods *)pods)->by_uid, delete_if_missing, NULL);
    tidy_soon(pods);
}

const struct watch_handlers pods_handlers = {on_census_begins, on_census_ends, on_changed, on_deleted};

static bool has_session(const struct pods *pods, const struct pod *pod)
{
    const struct session *session;

    TAILQ_FOREACH(session, &pods->daemon->sessions, link) {
        if (pod_is(session->pod, &pod->name))
            return true;
    }
    return false;
}

struct tidying {
    struct pods *pods;
    struct table served_uids; /* a set */
    bool is_due_again;
};

static bool tidy_pod(void *item, void *context)
{
    struct tidying *tidying = context;
    struct pods *pods = tidying->pods;
    struct pod *pod = item;

    if (pod->is_deleted && !pod->search && !has_session(pods, pod)) {
        if (pod->is_selected)
            pod_rules_remove(pods->daemon->probe, &pod->name);
        pod_free(pod);
        return false;
    }
    if (pod->has_sidecar)
        pod_socket_keep_open(&pod->socket, pods->daemon, pods->kubelet_path, &pod->name);
    tidying->is_due_again |= pod->has_sidecar || pod->is_deleted;

    uid_t uid = pod_namespace_uid(pod->name.namespace);

    table_put(&tidying->served_uids, &uid, sizeof(uid), pod);
    return true;
}

/* Forgets the pods that are gone, and their namespaces, which would otherwise fill the probe's table of
 * users. The kubelet makes a pod's volumes some time after the pod, so this also opens the sidecars' sockets.
 */
static void tidy(struct pods *pods)
{
    struct daemon *daemon = pods->daemon;
    struct tidying tidying = {.pods = pods};

    /* A pod may have a session that only the probe knows of. */
    probe_events_catch_up(daemon);
    table_filter(&pods->by_uid, tidy_pod, &tidying);
    TAILQ_FOREACH_SAFE(user, &daemon->users, link) {
        if (user_is_namespace(daemon, user->uid) && !user->session_count &&
            !table_get(&tidying.served_uids, &user->uid, sizeof(user->uid)) &&
            !(user->budget && budget_running(user->budget)))
            user_remove_namespace(user);
    }
    table_release(&tidying.served_uids, NULL);
    if (tidying.is_due_again)
        tidy_soon(pods);
}

DEFINE_CALLBACK(on_tidy_due, tidy)

struct owner_search {
    pid_t pid;
    const struct pod *found;
};

static bool find_owner(void *item, void *context)
{
    struct owner_search *search = context;

    if (!search->found && pod_has_process(&((struct pod *)item)->name, search->pid))
        search->found = item;
    return true;
}

const struct pod *pods_find_by_process(struct pods *pods, pid_t pid)
{
    struct owner_search search = {pid, NULL};

    table_filter(&pods->by_uid, find_owner, &search);
    return search.found;
}

void pods_expect_sidecar(struct pods *pods, const struct pod_name *name)
{
    pods_get(pods, name)->has_sidecar = true;
}

static bool list_pod(void *pod, void *list)
{
    buffer_add(list, (const void *)&pod, sizeof(pod));
    return true;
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
    /* A copy of the table, because judging a pod walks through the table itself. */
    CLEANUP(buffer_release) struct buffer list = {0};

    if (!pods->has_ceiling)
        adopt_selected(pods);
    pods->has_ceiling = true;
    table_filter(&pods->by_uid, list_pod, &list);
    for (size_t at = 0; at < list.length; at += sizeof(struct pod *))
        judge(pods, *(struct pod **)(list.data + at));
    end_attached_sessions(pods);
    /* The `fence` rules are about to be applied to all that runs in any case. */
    pods->selection_changed = false;
}

void pods_init(struct pods *pods, struct daemon *daemon, const char *kubelet_path)
{
    *pods = (struct pods){daemon, kubelet_path, .tidy = daemon_timer(daemon, on_tidy_due, pods)};
}

static bool close_socket(void *pod, void *unused)
{
    (void)unused;
    pod_socket_close(&((struct pod *)pod)->socket);
    return true;
}

void pods_stop_listening(struct pods *pods)
{
    table_filter(&pods->by_uid, close_socket, NULL);
    evtimer_del(pods->tidy);
}

void pods_release(struct pods *pods)
{
    table_release(&pods->by_uid, pod_free);
    event_free(pods->tidy);
}
