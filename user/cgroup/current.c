#include "cgroup/current.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/param.h>

#include "base/proc/procfs.h"
#include "base/text.h"

enum {
    LONGEST_LIST = 1 << 16,
};

static const char *const limit_files[] = {
    "memory.max", "memory.high", "memory.swap.max", "cpu.max", "cpuset.cpus", "cpuset.mems", "io.max",
};

static char *mount_point(const char *near)
{
    char *path = memory_copy(near);

    for (char *slash; (slash = strrchr(path, '/'));) {
        *slash = '\0';
        if (!cgroup_is_v2(path)) {
            *slash = '/';
            break;
        }
    }
    return path;
}

int current_cgroup_read(pid_t pid, const char *near, struct current_cgroup *current, struct error *error)
{
    CLEANUP(freep) char *name = procfs_path(pid, "cgroup");
    CLEANUP(freep) char *mount = mount_point(near);
    CLEANUP(buffer_release) struct buffer list = {0};

    buffer_add_text(&list, "\n");

    int r = buffer_read_file(&list, name, LONGEST_LIST);
    const char *line = strstr(buffer_text(&list), "\n0::/");

    if (r < 0 || !line)
        return error_set(error, -ESRCH, "cannot tell the cgroup of process %d", pid);
    line += strlen("\n0::");

    CLEANUP(freep) char *path = memory_format("%s%.*s", mount, (int)strcspn(line, "\n"), line);

    if (strncmp(line, "/..", strlen("/..")) == 0 || !cgroup_is_v2(path))
        return error_set(error, -EXDEV, "the process is in a cgroup that %s does not show", mount);
    *current = (struct current_cgroup){TAKE(path), strlen(mount)};
    return 0;
}

void current_cgroup_release(struct current_cgroup *current)
{
    free(TAKE(current->path));
}

/* Where the leading components that are slices end. */
static size_t slices_end(const struct current_cgroup *current)
{
    size_t end = current->mount;

    while (current->path[end]) {
        CLEANUP(freep)
        char *name = memory_copy_n(current->path + end + 1, strcspn(current->path + end + 1, "/"));

        if (fnmatch("*.slice", name, 0) != 0)
            break;
        end += 1 + strlen(name);
    }
    return end;
}

char *current_cgroup_slice(const struct current_cgroup *current)
{
    size_t end = slices_end(current);

    return end > current->mount ? memory_copy_n(current->path, end) : NULL;
}

char *current_cgroup_unit(const struct current_cgroup *current)
{
    const char *rest = current->path + slices_end(current);
    CLEANUP(freep) char *name = *rest ? memory_copy_n(rest + 1, strcspn(rest + 1, "/")) : NULL;

    return name && strchr(name, '.') ? TAKE(name) : NULL;
}

/* A file that is missing, empty or begins with "max" limits nothing. */
static bool read_limit(const char *path, const char *file, uint64_t *limit)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    (void)cgroup_read(path, file, &text);
    *limit = strtoull(buffer_text(&text), NULL, 10);
    return text.length > 1 && strncmp(buffer_text(&text), "max", strlen("max")) != 0;
}

static bool lies_within(const char *path, const char *outer)
{
    size_t length = strlen(outer);

    return strncmp(path, outer, length) == 0 && (!path[length] || path[length] == '/');
}

int current_cgroup_leave(const struct current_cgroup *current, const char *destination, uint64_t *pids,
                         struct error *error)
{
    CLEANUP(freep) char *level = memory_copy(current->path);
    uint64_t lowest = CGROUP_UNLIMITED;
    uint64_t limit;

    for (char *slash; !lies_within(destination, level) && (slash = strrchr(level + current->mount, '/'));
         *slash = '\0') {
        if (fnmatch("/" CGROUP_SESSION_PREFIX "????????????", slash, 0) == 0)
            return error_set(error, -EPERM, "the session runs inside another one, and stays in its cgroup");
        for (size_t i = 0; i < ARRAY_SIZE(limit_files); i++) {
            if (read_limit(level, limit_files[i], &limit))
                return error_set(error, -EPERM, "leaving %s would lift its %s", level, limit_files[i]);
        }
        if (read_limit(level, "pids.max", &limit))
            lowest = MIN(lowest, limit);
    }
    *pids = lowest;
    return 0;
}
