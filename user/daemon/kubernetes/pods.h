/* The pods of this node. It keeps the probe's list of the pods that rules select, and gives a socket to each
 * pod that has a sidecar. */
#pragma once

#include "daemon/kubernetes/pod_socket.h"
#include "daemon/kubernetes/watch.h"

/* A pod with this label gets a socket, and no rule takes it. */
#define SIDECAR_LABEL "forkfence"
#define SIDECAR_VALUE "sidecar"

struct pod {
    TAILQ_ENTRY(pod) link;
    struct pod_name name;
    /* As the text of a JSON object, which is much smaller than its tree. NULL while the pod is known only
     * from an earlier daemon. */
    char *labels;
    bool is_static;
    bool is_missing;  /* from the listing that is under way */
    bool is_deleted;  /* it is kept until its sessions have ended */
    bool is_refused;  /* forkfence cannot serve it, and has said why */
    bool is_selected; /* the probe has it */
    bool has_sidecar;
    struct server_search *search; /* that is under way, or NULL */
    struct pod_socket socket;

    /* For stop_events.c. */
    int64_t events_since;
    int events_sent;
    /* For pod_metrics.c: its counts for each container, by name. */
    struct table containers;
};

struct pods {
    struct daemon *daemon;
    const char *kubelet_path;
    TAILQ_HEAD(, pod) all;
    struct table by_uid;
    struct event *tidy;
    bool has_ceiling; /* and so the probe and the earlier daemon's sessions */
    bool selection_changed;
};

/* Their context is a struct pods. */
extern const struct watch_handlers pods_handlers;

void pods_init(struct pods *pods, struct daemon *daemon, const char *kubelet_path);
/* It leaves the probe's list and the sockets' files to the next daemon. */
void pods_release(struct pods *pods);
void pods_stop_listening(struct pods *pods);

/* `name` may be NULL. */
struct pod *pods_find(const struct pods *pods, const struct pod_name *name);
const struct pod *pods_find_by_process(struct pods *pods, pid_t pid);
/* Adds the pod if it is not known yet, as that of a session which an earlier daemon has left. */
struct pod *pods_get(struct pods *pods, const struct pod_name *name);
/* Lets the sidecar of an adopted session come back, even while the API server is away. */
void pods_expect_sidecar(struct pods *pods, const struct pod_name *name);
void pods_follow_ceiling(struct pods *pods);
