#include "base/proc/descendants.h"

#include <dirent.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>

#include "base/buffer.h"
#include "base/proc/pidfd.h"

enum {
    MAX_STAT = 4096,
    MAX_DEPTH = 256, /* deeper ones are found once their ancestors have gone */
};

struct process {
    pid_t pid;
    pid_t parent;
};

/* Sorted by parent. */
struct snapshot {
    struct process *processes;
    size_t count;
};

static void snapshot_release(struct snapshot *snapshot)
{
    free(snapshot->processes);
}

static int process_read(const char *name, struct process *process)
{
    CLEANUP(freep) char *path = memory_format("/proc/%s/stat", name);
    CLEANUP(buffer_release) struct buffer stat = {0};
    int result = buffer_read_file(&stat, path, MAX_STAT);
    const char *fields = strrchr(buffer_text(&stat), ')'); /* "PID (NAME) STATE PARENT" */

    if (result < 0 || !fields || strlen(fields) < strlen(") S 1"))
        return -ESRCH;
    process->pid = (pid_t)strtol(stat.data, NULL, 10);
    process->parent = (pid_t)strtol(fields + strlen(") S "), NULL, 10);
    return 0;
}

static int compare_parents(const void *a, const void *b)
{
    return ((const struct process *)a)->parent - ((const struct process *)b)->parent;
}

static int snapshot_take(struct snapshot *snapshot)
{
    struct process process;

    /* The /proc of another pid namespace would name other processes. */
    if (process_read("self", &process) < 0 || process.pid != getpid())
        return -ENOENT;

    DIR *directory = opendir("/proc");

    if (!directory)
        return -ENOENT;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (entry->d_name[0] < '1' || entry->d_name[0] > '9' || process_read(entry->d_name, &process) < 0)
            continue;
        snapshot->processes = memory_resize(snapshot->processes, snapshot->count + 1, sizeof(process));
        snapshot->processes[snapshot->count++] = process;
    }
    closedir(directory);
    if (snapshot->count)
        qsort(snapshot->processes, snapshot->count, sizeof(process), compare_parents);
    return 0;
}

static size_t snapshot_first_child(const struct snapshot *snapshot, pid_t parent)
{
    size_t low = 0;

    for (size_t high = snapshot->count; low < high;) {
        size_t middle = (low + high) / 2;

        if (snapshot->processes[middle].parent < parent)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void spared_add(struct spared *spared, pid_t pid)
{
    spared->pids = memory_resize(spared->pids, spared->count + 1, sizeof(pid));
    spared->pids[spared->count++] = pid;
}

static pid_t *spared_find(const struct spared *spared, pid_t pid)
{
    for (size_t i = 0; i < spared->count; i++) {
        if (spared->pids[i] == pid)
            return &spared->pids[i];
    }
    return NULL;
}

void spared_remove(struct spared *spared, pid_t pid)
{
    pid_t *slot = spared_find(spared, pid);

    if (slot)
        *slot = spared->pids[--spared->count];
}

static bool has_children(void)
{
    siginfo_t info;

    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

void spared_add_children(struct spared *spared)
{
    CLEANUP(snapshot_release) struct snapshot snapshot = {0};

    if (!has_children() || snapshot_take(&snapshot) < 0)
        return;
    for (size_t i = 0; i < snapshot.count; i++) {
        if (snapshot.processes[i].parent == getpid())
            spared_add(spared, snapshot.processes[i].pid);
    }
}

struct walk {
    struct snapshot snapshot;
    const struct spared *spared;
    int signal_number;
};

/* The snapshot is old, and either pid may have been reused. With a pidfd of each, a parent that is read
 * now, and still exists after that, proves the descent. */
static bool is_child(pid_t pid, int pidfd, pid_t parent, int parent_pidfd)
{
    CLEANUP(freep) char *name = memory_format("%d", pid);
    struct process process;

    if (process_read(name, &process) < 0 || pidfd_signal(pidfd, 0) == -ESRCH)
        return false;
    return process.parent == getpid() ||
           (process.parent == parent && pidfd_signal(parent_pidfd, 0) != -ESRCH);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int signal_children(const struct walk *walk, pid_t parent, int parent_pidfd, int depth)
{
    const struct snapshot *snapshot = &walk->snapshot;
    int count = 0;

    for (size_t i = snapshot_first_child(snapshot, parent);
         i < snapshot->count && snapshot->processes[i].parent == parent; i++) {
        pid_t pid = snapshot->processes[i].pid;
        CLEANUP(closep) int pidfd = spared_find(walk->spared, pid) ? -1 : pidfd_from_pid(pid);

        if (pidfd < 0 || !is_child(pid, pidfd, parent, parent_pidfd))
            continue;
        pidfd_signal(pidfd, walk->signal_number);
        count += 1 + (depth < MAX_DEPTH ? signal_children(walk, pid, pidfd, depth + 1) : 0);
    }
    return count;
}

int descendants_signal(const struct spared *spared, int signal_number)
{
    struct walk walk = {.spared = spared, .signal_number = signal_number};

    /* A snapshot reads every process of the machine, and all of a dead daemon's gates come here at once. */
    if (!has_children())
        return 0;
    if (!signal_number && !spared->count)
        return 1;

    int result = snapshot_take(&walk.snapshot);

    if (result == 0)
        result = signal_children(&walk, getpid(), -1, 0);
    snapshot_release(&walk.snapshot);
    return result;
}
