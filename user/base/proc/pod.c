#include "base/proc/pod.h"

#include <errno.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/proc/mounts.h"
#include "base/proc/procfs.h"
#include "base/text.h"

#define HEX_DIGITS "0123456789abcdef"
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

enum {
    SHORTEST_CONTAINER_ID = 12,
};

static bool consists_of(const char *text, const char *characters, size_t fewest, size_t most)
{
    size_t length = text ? strspn(text, characters) : 0;

    return length >= fewest && length <= most && !text[length];
}

bool pod_is_namespace_name(const char *text)
{
    return consists_of(text, LABEL_CHARACTERS, 1, POD_LONGEST_LABEL);
}

bool pod_is_object_name(const char *text)
{
    return consists_of(text, LABEL_CHARACTERS ".", 1, POD_LONGEST_NAME);
}

bool pod_name_set(struct pod_name *pod, const char *uid, const char *namespace, const char *name)
{
    if (!consists_of(uid, HEX_DIGITS "-", POD_UID_LENGTH, POD_UID_LENGTH) ||
        !pod_is_namespace_name(namespace) || !pod_is_object_name(name))
        return false;
    *pod = (struct pod_name){0};
    (void)snprintf(pod->uid, sizeof(pod->uid), "%s", uid);
    (void)snprintf(pod->namespace, sizeof(pod->namespace), "%s", namespace);
    (void)snprintf(pod->name, sizeof(pod->name), "%s", name);
    return true;
}

void pod_name_set_container(struct pod_name *pod, const char *container)
{
    if (consists_of(container, LABEL_CHARACTERS, 1, POD_LONGEST_LABEL))
        (void)snprintf(pod->container, sizeof(pod->container), "%s", container);
}

bool pod_is(const struct pod_name *pod, const struct pod_name *other)
{
    return pod && other ? text_equal(pod->uid, other->uid) : pod == other;
}

uid_t pod_namespace_uid(const char *namespace)
{
    /* The last uid is left out, because it means "nobody in particular" to the kernel. */
    return POD_FIRST_UID + hash_keyed((const uint64_t[2]){0}, namespace, strlen(namespace)) % INT32_MAX;
}

bool pod_has_process(const struct pod_name *pod, pid_t pid)
{
    CLEANUP(buffer_release) struct buffer cgroups = {0};
    CLEANUP(freep) char *name = memory_format("pod%s", pod->uid);

    (void)procfs_read(pid, &cgroups, "cgroup");
    /* Under systemd, the name of a pod's cgroup has underscores in place of the dashes. */
    for (char *at = cgroups.data; at && (at = strchr(at, '_'));)
        *at = '-';
    return strstr(buffer_text(&cgroups), name);
}

/* The kubelet mounts the file pods/UID/containers/NAME/… into each container, as its termination log. */
void pod_find_container(struct pod_name *pod, pid_t pid)
{
    CLEANUP(buffer_release) struct buffer mounts = {0};
    CLEANUP(freep) char *directory = memory_format("/%s/containers/", pod->uid);
    struct mount_entry mount;

    if (pid <= 0 || mounts_read(pid, &mounts) < 0)
        return;
    for (char *rest = mounts.data; mounts_next(&rest, &mount);) {
        const char *found = strstr(mount.root, directory);

        if (!found)
            continue;
        found += strlen(directory);

        CLEANUP(freep) char *name = memory_copy_n(found, strcspn(found, "/"));

        pod_name_set_container(pod, name);
        return;
    }
}

int pod_find_entry_point(const char *container_id, pid_t *found, struct error *error)
{
    const char *id = strstr(container_id, "://") ? strstr(container_id, "://") + strlen("://") : container_id;
    CLEANUP(procfs_list_closep) DIR *processes = procfs_list_processes();
    uint64_t oldest = UINT64_MAX;

    if (!consists_of(id, HEX_DIGITS, SHORTEST_CONTAINER_ID, SIZE_MAX))
        return error_set(error, -EINVAL, "\"%s\" is not a container's id, which has at least %d hex digits",
                         container_id, SHORTEST_CONTAINER_ID);
    for (pid_t pid; (pid = procfs_list_next(processes)) >= 0;) {
        CLEANUP(buffer_release) struct buffer cgroups = {0};
        struct procfs_stat stat;

        /* The monitor of CRI-O and Podman has a cgroup that is named after the container too. */
        if (procfs_read(pid, &cgroups, "cgroup") < 0 || !strstr(buffer_text(&cgroups), id) ||
            strstr(buffer_text(&cgroups), "conmon-") || procfs_stat(pid, &stat) < 0 ||
            stat.start_time >= oldest)
            continue;
        oldest = stat.start_time;
        *found = pid;
    }
    if (oldest == UINT64_MAX)
        return error_set(error, -ESRCH, "no process of container %s can be seen from here", id);
    return 0;
}
