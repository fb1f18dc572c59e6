/* What a process holds by the kernel's page tables, which see the sharing that its counters do not. */
#pragma once

#include "probe/processes.h"

/* Anonymous, shared and swapped memory, in KiB. */
struct smaps {
    int64_t share;     /* each page divided among the processes that map it */
    int64_t exclusive; /* the same without the pages that a fork has left shared */
};

/* From the text of /proc/PID/smaps_rollup. */
struct smaps smaps_parse(const char *text);
/* -ESRCH for a process that is gone. It walks the page tables, and waits for the process's own mmap(). */
int smaps_read(const struct probe *probe, const struct process *process, struct smaps *smaps);
