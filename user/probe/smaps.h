/* A process's memory according to the kernel's page tables. Unlike the counters that the probe reads, they
 * show which pages are shared. */
#pragma once

#include "probe/processes.h"

/* Anonymous, shared and swapped memory, in KiB. */
struct smaps {
    int64_t share;     /* each page divided among the processes that map it */
    int64_t exclusive; /* the same without the pages that a fork has left shared */
};

/* From the text of /proc/PID/smaps_rollup. */
struct smaps smaps_parse(const char *text);
/* -ESRCH for a process that is gone. It walks the page tables, and can block while the process is inside
 * mmap(). */
int smaps_read(const struct probe *probe, const struct process *process, struct smaps *smaps);
