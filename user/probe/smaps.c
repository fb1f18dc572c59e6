#include "probe/smaps.h"

#include <errno.h>
#include <sys/param.h>

#include "base/buffer.h"
#include "base/io/kv_file.h"
#include "base/proc/procfs.h"

struct smaps smaps_parse(const char *text)
{
    int64_t shmem = kv_file_number(text, "Pss_Shmem:");
    int64_t swap = kv_file_number(text, "SwapPss:");
    /* The kernel does not split these two figures by kind of page, so each is a lower bound. A page of swap
     * that is shared adds at most half of itself to SwapPss. */
    int64_t resident = kv_file_number(text, "Private_Clean:") + kv_file_number(text, "Private_Dirty:") -
                       kv_file_number(text, "Pss_File:") - shmem;
    int64_t swapped = 2 * swap - kv_file_number(text, "Swap:");

    return (struct smaps){
        .share = kv_file_number(text, "Pss_Anon:") + shmem + swap,
        .exclusive = MAX(resident, 0) + shmem + MAX(swapped, 0),
    };
}

/* -ESRCH if that thread has exited. */
static int read_rollup(pid_t pid, pid_t thread, struct buffer *text)
{
    int r = procfs_read(pid, text, "task/%d/smaps_rollup", thread);

    return (r == 0 && !text->length) || (r == -ENOENT && thread != pid) ? -ESRCH : r;
}

/* A main thread that has exited shows no memory, but any other thread of its process shows it all. */
static int read_any_rollup(pid_t pid, struct buffer *text)
{
    int r = read_rollup(pid, pid, text);
    CLEANUP(procfs_list_closep) DIR *threads = r == -ESRCH ? procfs_list(pid, "task") : NULL;

    for (pid_t thread; r == -ESRCH && (thread = procfs_list_next(threads)) >= 0;)
        r = read_rollup(pid, thread, text);
    return r;
}

int smaps_read(const struct probe *probe, const struct process *process, struct smaps *smaps)
{
    CLEANUP(closep) int pidfd = processes_open(probe, process);
    CLEANUP(buffer_release) struct buffer text = {0};

    if (pidfd < 0)
        return pidfd;

    int r = read_any_rollup((pid_t)process->pid, &text);
    pid_t pid = procfs_pidfd_pid(pidfd);

    /* The pid names this process in /proc only if it still does after the read. */
    if (pid != (pid_t)process->pid)
        return pid < 0 ? pid : -ENOENT;
    if (r == 0)
        *smaps = smaps_parse(buffer_text(&text));
    return r;
}
