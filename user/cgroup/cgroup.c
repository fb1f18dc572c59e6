#include "cgroup/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/io/kv_file.h"
#include "base/proc/pidfd.h"
#include "base/text.h"

#define IMPOSSIBLE_PID "2147483647"

enum {
    LONGEST_FILE = 16 << 20,
    CPU_PERIOD_US = 100000,
};

const struct cgroup_limits cgroup_no_limits = {CGROUP_UNLIMITED, CGROUP_UNLIMITED};

bool cgroup_is_v2(const char *path)
{
    struct statfs filesystem;

    return statfs(path, &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC;
}

int cgroup_read(const char *path, const char *file, struct buffer *text)
{
    CLEANUP(freep) char *name = memory_format("%s/%s", path, file);

    return buffer_read_file(text, name, LONGEST_FILE);
}

static int open_file(const char *path, const char *file)
{
    CLEANUP(freep) char *name = memory_format("%s/%s", path, file);
    int fd = open(name, O_WRONLY | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

static int write_text(int fd, const char *text)
{
    if (fd < 0)
        return fd;
    return write(fd, text, strlen(text)) < 0 ? -errno : 0;
}

static int write_limit(const char *path, const char *file, uint64_t limit)
{
    CLEANUP(closep) int fd = open_file(path, file);
    CLEANUP(freep) char *number = memory_format("%" PRIu64, limit);

    return write_text(fd, limit == CGROUP_UNLIMITED ? "max" : number);
}

static bool has_controller(const char *controllers, const char *name)
{
    CLEANUP(freep) char *copy = memory_copy(controllers);

    for (char *rest = copy, *word; (word = strsep(&rest, " \n"));) {
        if (text_equal(word, name))
            return true;
    }
    return false;
}

int cgroup_delegate(const char *path, struct error *error)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    if (!cgroup_is_v2(path) || cgroup_read(path, "cgroup.controllers", &text) < 0)
        return error_set(error, -EINVAL, "%s is not a directory of cgroup v2", path);
    if (!has_controller(buffer_text(&text), "cpu") || !has_controller(buffer_text(&text), "memory"))
        return error_set(error, -ENOTSUP,
                         "%s lacks the cpu or the memory controller: write \"+cpu +memory\" to its parent's "
                         "cgroup.subtree_control",
                         path);

    CLEANUP(closep) int fd = open_file(path, "cgroup.subtree_control");
    int r =
        write_text(fd, has_controller(buffer_text(&text), "pids") ? "+cpu +memory +pids" : "+cpu +memory");

    if (r < 0)
        return error_set(error, r, "cannot enable the controllers of %s: %s", path,
                         r == -EBUSY ? "it has processes of its own" : strerror(-r));
    return 0;
}

int cgroup_create(const char *path)
{
    return mkdir(path, 0755) < 0 ? -errno : 0;
}

int cgroup_children(const char *path, struct buffer *names)
{
    DIR *directory = opendir(path);

    if (!directory)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
            buffer_add(names, entry->d_name, strlen(entry->d_name) + 1);
    }
    closedir(directory);
    return 0;
}

int cgroup_remove(const char *path)
{
    CLEANUP(buffer_release) struct buffer names = {0};

    (void)cgroup_children(path, &names);
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1) {
        CLEANUP(freep) char *child = memory_format("%s/%s", path, names.data + at);

        (void)rmdir(child);
    }
    return rmdir(path) < 0 && errno != ENOENT ? -errno : 0;
}

bool cgroup_is_empty(const char *path)
{
    CLEANUP(buffer_release) struct buffer events = {0};

    return cgroup_read(path, "cgroup.events", &events) == 0 &&
           !kv_file_number(buffer_text(&events), "populated");
}

int cgroup_read_memory(const char *path, struct cgroup_memory *memory)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(buffer_release) struct buffer swap = {0};
    int r = cgroup_read(path, "memory.stat", &text);

    if (r < 0)
        return r;
    /* A kernel without swap has no such file. */
    (void)cgroup_read(path, "memory.swap.current", &swap);

    const char *stat = buffer_text(&text);
    int64_t swapped = strtoll(buffer_text(&swap), NULL, 10) - kv_file_number(stat, "swapcached");

    *memory = (struct cgroup_memory){
        .private = kv_file_number(stat, "anon") + MAX(swapped, 0),
        .files = kv_file_number(stat, "shmem"),
        .kernel = MAX(kv_file_number(stat, "kernel") - kv_file_number(stat, "slab_reclaimable"), 0) +
                  kv_file_number(stat, "sock"),
    };
    return 0;
}

int cgroup_set_limits(const char *path, const struct cgroup_limits *limits)
{
    uint64_t quota =
        limits->cpus == CGROUP_UNLIMITED ? CGROUP_UNLIMITED : limits->cpus * (CPU_PERIOD_US / 1000);

    return write_limit(path, "cpu.max", quota) ?: write_limit(path, "memory.high", limits->memory_high);
}

int cgroup_set_pids(const char *path, uint64_t max)
{
    return write_limit(path, "pids.max", max);
}

int cgroup_freeze(const char *path, bool frozen)
{
    return write_limit(path, "cgroup.freeze", frozen);
}

int cgroup_move(const char *path, pid_t pid, int pidfd)
{
    CLEANUP(closep) int fd = open_file(path, "cgroup.procs");
    CLEANUP(freep) char *number = memory_format("%d", pid);

    /* The kernel takes no pidfd here, and looks the pid up only after it has waited for an RCU grace period,
     * during which the pid could be reused. So a write that is bound to fail does the waiting first. The real
     * write then follows the check of the pidfd at once. */
    (void)write_text(fd, IMPOSSIBLE_PID);
    return pidfd_signal(pidfd, 0) ?: write_text(fd, number);
}
