/* Reads and writes one directory of cgroup v2. Pass the functions that write only a cgroup that has been
 * delegated to forkfence. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

#define CGROUP_UNLIMITED UINT64_MAX
/* A session's cgroup is named with this prefix and the session's id. */
#define CGROUP_SESSION_PREFIX "forkfence-"

struct cgroup_limits {
    uint64_t cpus;        /* thousandths of a core */
    uint64_t memory_high; /* bytes. Above it the kernel reclaims and slows allocation, and never kills. */
};

extern const struct cgroup_limits cgroup_no_limits;

/* In bytes, and without page cache. */
struct cgroup_memory {
    int64_t private; /* anonymous and swapped */
    int64_t files;   /* tmpfs, memfd and shared segments */
    int64_t kernel;  /* the kernel's own memory that it cannot reclaim */
};

bool cgroup_is_v2(const char *path);
/* Checks that the cgroup has the cpu and memory controllers, and enables them for its children, along with
 * pids if it has that. */
int cgroup_delegate(const char *path, struct error *error);
/* -EEXIST if it is there already. */
int cgroup_create(const char *path);
/* Removes the cgroup and its children. -EBUSY while any of them has a process. */
int cgroup_remove(const char *path);
/* Whether neither it nor any cgroup below it has a process. */
bool cgroup_is_empty(const char *path);
/* Appends the name of each child, and a NUL after it. */
int cgroup_children(const char *path, struct buffer *names);

int cgroup_read(const char *path, const char *file, struct buffer *text);
int cgroup_read_memory(const char *path, struct cgroup_memory *memory);
int cgroup_set_limits(const char *path, const struct cgroup_limits *limits);
int cgroup_set_pids(const char *path, uint64_t max);
/* Freezes or thaws it. A frozen process can still be killed. */
int cgroup_freeze(const char *path, bool frozen);

/* Moves a process into the cgroup, which takes tens of milliseconds. `pid` and `pidfd` name the same
 * process. */
int cgroup_move(const char *path, pid_t pid, int pidfd);
