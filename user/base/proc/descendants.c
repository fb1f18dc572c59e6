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

struct tree_process {
    pid_t pid;
    pid_t parent;
};

/* Sorted by parent. */
struct process_tree {
    struct tree_process *processes;
    size_t count;
};

static void tree_release(struct process_tree *tree)
{
    free(tree->processes);
}

static int process_read(const char *name, struct tree_process *process)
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
    return ((const struct tree_process *)a)->parent - ((const struct tree_process *)b)->parent;
}

static int tree_take(struct process_tree *tree)
{
    struct tree_process process;

    /* The /proc of another pid namespace would name other processes. */
    if (process_read("self", &process) < 0 || process.pid != getpid())
        return -ENOENT;

    DIR *directory = opendir("/proc");

    if (!directory)
        return -ENOENT;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (entry->d_name[0] < '1' || entry->d_name[0] > '9' || process_read(entry->d_name, &process) < 0)
            continue;
        tree->processes = memory_resize(tree->processes, tree->count + 1, sizeof(process));
        tree->processes[tree->count++] = process;
    }
    closedir(directory);
    if (tree->count)
        qsort(tree->processes, tree->count, sizeof(process), compare_parents);
    return 0;
}

static size_t tree_first_child(const struct process_tree *tree, pid_t parent)
{
    size_t low = 0;

    for (size_t high = tree->count; low < high;) {
        size_t middle = (low + high) / 2;

        if (tree->processes[middle].parent < parent)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void excluded_pids_add(struct excluded_pids *excluded_pids, pid_t pid)
{
    excluded_pids->pids = memory_resize(excluded_pids->pids, excluded_pids->count + 1, sizeof(pid));
    excluded_pids->pids[excluded_pids->count++] = pid;
}

static pid_t *excluded_pids_find(const struct excluded_pids *excluded_pids, pid_t pid)
{
    for (size_t i = 0; i < excluded_pids->count; i++) {
        if (excluded_pids->pids[i] == pid)
            return &excluded_pids->pids[i];
    }
    return NULL;
}

void excluded_pids_remove(struct excluded_pids *excluded_pids, pid_t pid)
{
    pid_t *slot = excluded_pids_find(excluded_pids, pid);

    if (slot)
        *slot = excluded_pids->pids[--excluded_pids->count];
}

static bool has_children(void)
{
    siginfo_t info;

    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

void excluded_pids_add_children(struct excluded_pids *excluded_pids)
{
    CLEANUP(tree_release) struct process_tree tree = {0};

    if (!has_children() || tree_take(&tree) < 0)
        return;
    for (size_t i = 0; i < tree.count; i++) {
        if (tree.processes[i].parent == getpid())
            excluded_pids_add(excluded_pids, tree.processes[i].pid);
    }
}

struct tree_walk {
    struct process_tree tree;
    const struct excluded_pids *excluded_pids;
    int signal_number;
};

/* The tree is old, and either pid may have been reused. With a pidfd of each, a parent that is read
 * now, and still exists after that, proves the descent. */
static bool is_child(pid_t pid, int pidfd, pid_t parent, int parent_pidfd)
{
    CLEANUP(freep) char *name = memory_format("%d", pid);
    struct tree_process process;

    if (process_read(name, &process) < 0 || pidfd_signal(pidfd, 0) == -ESRCH)
        return false;
    return process.parent == getpid() ||
           (process.parent == parent && pidfd_signal(parent_pidfd, 0) != -ESRCH);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int signal_children(const struct tree_walk *walk, pid_t parent, int parent_pidfd, int depth)
{
    const struct process_tree *tree = &walk->tree;
    int count = 0;

    for (size_t i = tree_first_child(tree, parent); i < tree->count && tree->processes[i].parent == parent;
         i++) {
        pid_t pid = tree->processes[i].pid;
        CLEANUP(closep) int pidfd = excluded_pids_find(walk->excluded_pids, pid) ? -1 : pidfd_from_pid(pid);

        if (pidfd < 0 || !is_child(pid, pidfd, parent, parent_pidfd))
            continue;
        pidfd_signal(pidfd, walk->signal_number);
        count += 1 + (depth < MAX_DEPTH ? signal_children(walk, pid, pidfd, depth + 1) : 0);
    }
    return count;
}

int descendants_signal(const struct excluded_pids *excluded_pids, int signal_number)
{
    struct tree_walk walk = {.excluded_pids = excluded_pids, .signal_number = signal_number};

    /* A tree reads every process of the machine, and all of a dead daemon's gates come here at once. */
    if (!has_children())
        return 0;
    if (!signal_number && !excluded_pids->count)
        return 1;

    int result = tree_take(&walk.tree);

    if (result == 0)
        result = signal_children(&walk, getpid(), -1, 0);
    tree_release(&walk.tree);
    return result;
}
