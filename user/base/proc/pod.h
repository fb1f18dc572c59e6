/* A Kubernetes pod, and what /proc tells of its processes. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/* The uids from this one up stand for namespaces, in a daemon that follows pods. */
#define POD_FIRST_UID 0x80000000U

enum {
    POD_UID_LENGTH = 36,
    POD_LONGEST_LABEL = 63, /* of a namespace's or a container's name */
    POD_LONGEST_NAME = 253,
};

struct pod_name {
    char uid[POD_UID_LENGTH + 1];
    char namespace[POD_LONGEST_LABEL + 1];
    char name[POD_LONGEST_NAME + 1];
    char container[POD_LONGEST_LABEL + 1]; /* empty if it is not known */
};

/* Fills in all but the container. Returns false unless Kubernetes allows each text, none of which then needs
 * quoting in a path, a URL or a metric. Any text may be NULL. */
bool pod_name_set(struct pod_name *pod, const char *uid, const char *namespace, const char *name);
/* Leaves the container as it is unless Kubernetes allows that name, which may be NULL. */
void pod_name_set_container(struct pod_name *pod, const char *container);
/* Whether both are the same pod. Either may be NULL, for no pod. */
bool pod_is(const struct pod_name *pod, const struct pod_name *other);

/* Whether Kubernetes allows the text as the name of a namespace, or of a pod, a node or a ConfigMap. */
bool pod_is_namespace_name(const char *text);
bool pod_is_object_name(const char *text);
/* The uid for which a namespace's sessions count. It is the same on every node, so that replicas can share
 * counters. Stored counters have it in their keys, so it never changes. */
uid_t pod_namespace_uid(const char *namespace);

/* Whether the process is in the pod's cgroup. */
bool pod_has_process(const struct pod_name *pod, pid_t pid);
/* Sets the container from the mounts of one of its processes, if they tell. */
void pod_find_container(struct pod_name *pod, pid_t pid);
/* The oldest process of the container with this id, which may begin with its runtime: containerd://ID. */
int pod_find_entry_point(const char *container_id, pid_t *found, struct error *error);
