/* The memory and pid limits that a process already lives under. */
#include <sys/param.h>

#include "base/proc/mounts.h"
#include "base/proc/procfs.h"
#include "base/text.h"
#include "policy/resources.h"

enum {
    MAX_PROC_FILE = 16 << 20,
};

/* cgroup v1 spells "no limit" as a number near INT64_MAX. */
#define NO_REAL_LIMIT (UINT64_C(1) << 62)

static bool list_has(const char *list, const char *word)
{
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return true;
    }
    return false;
}

static uint64_t read_limit(const char *directory, const char *file)
{
    CLEANUP(freep) char *path = memory_format("%s/%s", directory, file);
    CLEANUP(buffer_release) struct buffer text = {0};
    char *end;

    if (buffer_read_file(&text, path, MAX_PROC_FILE) < 0)
        return RESOURCE_UNLIMITED;

    uint64_t limit = strtoull(buffer_text(&text), &end, 10);

    return end == buffer_text(&text) || limit >= NO_REAL_LIMIT ? RESOURCE_UNLIMITED : limit;
}

/* The kernel names a cgroup outside the reader's cgroup namespace by a path that climbs out of its root. */
static bool climbs(const char *path)
{
    return strncmp(path, "/..", 3) == 0 && (!path[3] || path[3] == '/');
}

/* The lowest limit of a cgroup and of those of its ancestors that the mount shows. `under` is the prefix of
 * its mount point: "", or another process's root directory. */
static uint64_t mount_lowest(const struct mount_entry *mount, const char *under, const char *cgroup,
                             const char *file)
{
    size_t hidden = text_equal(mount->root, "/") ? 0 : strlen(mount->root);

    if (strncmp(cgroup, mount->root, hidden) != 0 || (cgroup[hidden] && cgroup[hidden] != '/') ||
        climbs(cgroup + hidden))
        return RESOURCE_UNLIMITED;

    CLEANUP(freep) char *directory = memory_format("%s%s%s", under, mount->point, cgroup + hidden);
    uint64_t lowest = RESOURCE_UNLIMITED;

    for (;;) {
        uint64_t limit = read_limit(directory, file);
        char *slash = strrchr(directory + strlen(under) + strlen(mount->point), '/');

        lowest = MIN(lowest, limit);
        if (!slash)
            return lowest;
        *slash = '\0';
    }
}

static void lower(uint64_t *limit, uint64_t other)
{
    *limit = MIN(*limit, other);
}

static void host_capacity_add_mount(struct host_capacity *capacity, const struct mount_entry *mount,
                                    const char *under, const char *cgroups)
{
    CLEANUP(freep) char *copy = memory_copy(cgroups);
    bool unified = text_equal(mount->type, "cgroup2");

    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        (void)strsep(&line, ":");

        const char *controllers = strsep(&line, ":");

        if (!line)
            continue;
        if (unified ? !*controllers : list_has(controllers, "memory") && list_has(mount->options, "memory"))
            lower(&capacity->memory,
                  mount_lowest(mount, under, line, unified ? "memory.max" : "memory.limit_in_bytes"));
        if (unified ? !*controllers : list_has(controllers, "pids") && list_has(mount->options, "pids"))
            lower(&capacity->pids_max, mount_lowest(mount, under, line, "pids.max"));
    }
}

struct host_capacity host_capacity_read_cgroups(const char *cgroups, const char *mounts, const char *under)
{
    struct host_capacity capacity = {RESOURCE_UNLIMITED, RESOURCE_UNLIMITED};
    CLEANUP(freep) char *copy = memory_copy(mounts);
    struct mount_entry mount;

    for (char *rest = copy; mounts_next(&rest, &mount);) {
        if (text_equal(mount.type, "cgroup") || text_equal(mount.type, "cgroup2"))
            host_capacity_add_mount(&capacity, &mount, under, cgroups);
    }
    return capacity;
}

/* Whether it is safe to read the process's mounts. In another user namespace, anyone could have mounted a
 * filesystem that blocks its reader. */
static bool shares_user_namespace(pid_t pid)
{
    ino_t own = procfs_own_namespace("user");

    return own && (!pid || own == procfs_namespace(pid, "user"));
}

struct host_capacity host_capacity_read(pid_t pid)
{
    CLEANUP(freep) char *process = pid ? memory_format("/proc/%d", pid) : memory_copy("/proc/self");
    CLEANUP(freep) char *path = memory_format("%s/cgroup", process);
    CLEANUP(buffer_release) struct buffer cgroups = {0};
    CLEANUP(buffer_release) struct buffer mounts = {0};

    /* A file that cannot be read shows no limit, and the machine's memory remains. */
    (void)buffer_read_file(&cgroups, path, MAX_PROC_FILE);

    /* If the process is in another container, our own mounts do not show its cgroup, so use that process's
     * mounts. */
    bool foreign = strstr(buffer_text(&cgroups), ":/..") && shares_user_namespace(pid);
    CLEANUP(freep) char *root = memory_format("%s/root", process);

    (void)mounts_read(foreign ? pid : 0, &mounts);

    struct host_capacity capacity =
        host_capacity_read_cgroups(buffer_text(&cgroups), buffer_text(&mounts), foreign ? root : "");

    lower(&capacity.memory, (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE));
    return capacity;
}
