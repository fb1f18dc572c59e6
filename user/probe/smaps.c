#include "probe/smaps.h"

#include <dirent.h>
#include <sys/param.h>

#include "base/buffer.h"
#include "base/io/kv_file.h"
#include "base/proc/pidfd.h"

enum {
    LONGEST_ROLLUP = 1 << 16,
};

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
static int read_rollup(uint32_t pid, uint32_t thread, struct buffer *text)
{
    CLEANUP(freep) char *path = memory_format("/proc/%u/task/%u/smaps_rollup", pid, thread);
    int r = buffer_read_file(text, path, LONGEST_ROLLUP);

    return (r == 0 && !text->length) || (r == -ENOENT && thread != pid) ? -ESRCH : r;
}

/* A main thread that has exited shows no memory, but any other thread of its process shows it all. */
static int read_any_rollup(uint32_t pid, struct buffer *text)
{
    CLEANUP(freep) char *path = memory_format("/proc/%u/task", pid);
    int r = read_rollup(pid, pid, text);
    DIR *threads = r == -ESRCH ? opendir(path) : NULL;

    if (!threads)
        return r;
    for (const struct dirent *entry; r == -ESRCH && (entry = readdir(threads));) {
        if (entry->d_name[0] != '.')
            r = read_rollup(pid, (uint32_t)strtoul(entry->d_name, NULL, 10), text);
    }
    closedir(threads);
    return r;
}

int smaps_read(const struct probe *probe, const struct process *process, struct smaps *smaps)
{
    CLEANUP(closep) int pidfd = processes_open(probe, process);
    CLEANUP(buffer_release) struct buffer text = {0};

    if (pidfd < 0)
        return pidfd;

    int r = read_any_rollup(process->pid, &text);
    pid_t pid = pidfd_proc_pid(pidfd);

    /* The pid names this process in /proc only if it still does after the read. */
    if (pid != (pid_t)process->pid)
        return pid < 0 ? pid : -ENOENT;
    if (r == 0)
        *smaps = smaps_parse(buffer_text(&text));
    return r;
}
