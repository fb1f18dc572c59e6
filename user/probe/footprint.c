#include "probe/footprint.h"

#include <sys/param.h>

#include "util/buffer.h"
#include "util/keyed.h"
#include "util/pidfd.h"

enum {
    LONGEST_ROLLUP = 1 << 16,
};

struct footprint footprint_parse(const char *text)
{
    int64_t shmem = keyed_number(text, "Pss_Shmem:");
    int64_t swap = keyed_number(text, "SwapPss:");
    /* The kernel does not split these two figures by kind of page, so each is a lower bound. A page of swap
     * that is shared adds at most half of itself to SwapPss. */
    int64_t resident = keyed_number(text, "Private_Clean:") + keyed_number(text, "Private_Dirty:") -
                       keyed_number(text, "Pss_File:") - shmem;
    int64_t swapped = 2 * swap - keyed_number(text, "Swap:");

    return (struct footprint){
        .share = keyed_number(text, "Pss_Anon:") + shmem + swap,
        .exclusive = MAX(resident, 0) + shmem + MAX(swapped, 0),
    };
}

struct footprint footprint_read(const struct probe *probe, const struct process *process)
{
    CLEANUP(closep) int pidfd = roster_open(probe, process);
    CLEANUP(freep) char *path = memory_format("/proc/%u/smaps_rollup", process->pid);
    CLEANUP(buffer_release) struct buffer text = {0};

    /* The pid names this process in /proc only if it still does after the read. */
    if (pidfd < 0 || buffer_read_file(&text, path, LONGEST_ROLLUP) < 0 ||
        pidfd_proc_pid(pidfd) != (pid_t)process->pid)
        return (struct footprint){0};
    return footprint_parse(buffer_text(&text));
}
