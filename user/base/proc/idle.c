#include "base/proc/idle.h"

#include <dirent.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/buffer.h"
#include "base/proc/procfs.h"

enum {
    LARGEST_FILE = 1 << 20,
};

typedef bool thread_visitor(pid_t pid, pid_t thread, void *context);

/* Stops, and returns false, when `visit` does. A process that is gone has no threads. */
static bool visit_threads(pid_t pid, thread_visitor *visit, void *context)
{
    CLEANUP(freep) char *path = memory_format("/proc/%d/task", pid);
    DIR *directory = opendir(path);
    bool go_on = true;

    if (!directory)
        return true;
    for (const struct dirent *entry; go_on && (entry = readdir(directory));) {
        if (entry->d_name[0] != '.')
            go_on = visit(pid, (pid_t)strtol(entry->d_name, NULL, 10), context);
    }
    closedir(directory);
    return go_on;
}

static bool read_thread(pid_t pid, pid_t thread, const char *file, struct buffer *text)
{
    CLEANUP(freep) char *path = memory_format("/proc/%d/task/%d/%s", pid, thread, file);

    return buffer_read_file(text, path, LARGEST_FILE) >= 0;
}

static bool add_children(pid_t pid, pid_t thread, void *context)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    struct idle_watch *watch = context;
    char *end;

    /* Not every kernel has this file. */
    if (!read_thread(pid, thread, "children", &text))
        return thread != pid || pid != watch->pids[0];
    for (const char *at = buffer_text(&text);; at = end) {
        pid_t child = (pid_t)strtol(at, &end, 10);

        if (!child || watch->count == IDLE_MAX_PROCESSES)
            return !child;
        watch->pids[watch->count++] = child;
    }
}

void idle_watch_init(struct idle_watch *watch, pid_t server)
{
    CLEANUP(buffer_release) struct buffer self = {0};
    struct procfs_stat stat;

    *watch = (struct idle_watch){0};
    /* The /proc of another pid namespace would name other processes. */
    if (buffer_read_file(&self, "/proc/self/stat", LARGEST_FILE) < 0 ||
        strtol(buffer_text(&self), NULL, 10) != getpid() || procfs_stat(server, &stat) < 0)
        return;
    watch->pids[watch->count++] = server;
    for (size_t i = 0; i < watch->count; i++) {
        if (!visit_threads(watch->pids[i], add_children, watch))
            watch->count = 0;
    }
}

/* A runtime that has forked reads a pipe until the child execs, and then goes on with the same call. */
static bool awaits_child(pid_t pid)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    char *end;

    if (!read_thread(pid, pid, "syscall", &text))
        return false;
    return strtol(buffer_text(&text), &end, 10) == SYS_read && strtol(end, NULL, 16) != STDIN_FILENO;
}

static uint64_t number_after(const struct buffer *text, const char *label)
{
    const char *line = strstr(buffer_text(text), label);

    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

static bool sleeps(pid_t pid, pid_t thread, void *context)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    uint64_t *switches = context;

    if (!read_thread(pid, thread, "status", &text))
        return false;
    *switches += (uint64_t)thread + number_after(&text, "\nvoluntary_ctxt_switches:") +
                 number_after(&text, "\nnonvoluntary_ctxt_switches:");
    if (strstr(buffer_text(&text), "\nState:\tZ"))
        return true;
    return strstr(buffer_text(&text), "\nState:\tS") && (thread != pid || !awaits_child(pid));
}

static bool all_sleep(const struct idle_watch *watch, uint64_t *switches)
{
    for (size_t i = 0; i < watch->count; i++) {
        if (!visit_threads(watch->pids[i], sleeps, switches))
            return false;
    }
    return true;
}

/* One pass could miss work that a thread hands to another which has been looked at already. */
bool idle_watch_is_idle(const struct idle_watch *watch)
{
    uint64_t before = 0;
    uint64_t after = 0;

    return all_sleep(watch, &before) && all_sleep(watch, &after) && before == after;
}
