#include "probe/processes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/proc/pidfd.h"
#include "base/proc/procfs.h"
#include "probe/late_programs.h"
#include "probe/map_entries.h"
#include "probe/spare_tags.h"

enum {
    USUAL_RELEASE_PASSES = 3,
    MOST_RELEASE_PASSES = 100,
    RELEASE_PAUSE_US = 1000,
};

static struct budget *next_job(const struct probe *probe, const struct tag *tag)
{
    struct budget *job = budget_at(probe, tag->next_job);

    return job && job->serial == tag->next_serial ? job : NULL;
}

int processes_enrol(const struct probe *probe, int pidfd, const struct budget *job)
{
    struct tag tag = {0};
    int r = bpf_map_lookup_elem(probe->tags_fd, &pidfd, &tag);

    if (r < 0 && r != -ENOENT)
        return r;
    if (next_job(probe, &tag))
        return -EEXIST;
    tag.next_job = budget_index(probe, job);
    tag.next_serial = job->serial;
    return bpf_map_update_elem(probe->tags_fd, &pidfd, &tag, BPF_ANY);
}

int processes_mark(const struct probe *probe, int pidfd, const struct budget *job)
{
    return bpf_map_update_elem(probe->tags_fd, &pidfd, &(struct tag){.job = budget_index(probe, job)},
                               BPF_ANY);
}

static int read_tag(const struct probe *probe, int pidfd, struct tag *tag)
{
    int r = bpf_map_lookup_elem(probe->tags_fd, &pidfd, tag);

    /* A process that is gone has no tag either. */
    if (r == -ENOENT)
        return pidfd_signal(pidfd, 0) == -ESRCH ? -ESRCH : 0;
    return r;
}

/* Sets `job` to that of the listed process with this pid, if there is one. */
static int find_listed_job(const struct probe *probe, uint32_t pid, uint32_t *job)
{
    CLEANUP(processes_release) struct process_list list = {0};
    struct process process;

    /* The list's keys are the daemon's pids, unless the daemon runs in a pid namespace. */
    if (bpf_map_lookup_elem(probe->processes_fd, &pid, &process) == 0 && process.pid == pid) {
        *job = process.job;
        return 0;
    }

    int r = processes_read(probe, &list);

    for (size_t i = 0; i < list.count; i++) {
        if (list.processes[i].pid == pid)
            *job = list.processes[i].job;
    }
    return r;
}

/* Corrects `tag->job` for a process with a spare tag, which a look-up by pidfd cannot reach. The map of
 * processes decides the job. The spare tag's own job is used only once an exiting process has left that
 * map. */
static int correct_tag(const struct probe *probe, int pidfd, struct tag *tag)
{
    uint64_t key;

    if (bpf_map_get_next_key(probe->spare_tags_fd, NULL, &key) == -ENOENT)
        return 0;

    pid_t pid = procfs_pidfd_pid(pidfd);
    struct tag spare = {0};
    int r = pid < 0 ? pid : spare_tag_find(probe->spare_tags_fd, (uint32_t)pid, false, &spare);

    if (r > 0) {
        tag->job = spare.job ?: tag->job;
        r = find_listed_job(probe, (uint32_t)pid, &tag->job);
    }
    /* The pid named this process in those maps only if the process still exists after the read. */
    return r == 0 && pidfd_signal(pidfd, 0) == -ESRCH ? -ESRCH : r;
}

int processes_job_of(const struct probe *probe, int pidfd, struct budget **job)
{
    struct tag tag = {0};
    int r = read_tag(probe, pidfd, &tag) ?: correct_tag(probe, pidfd, &tag);

    if (r == 0)
        *job = tag.job ? budget_at(probe, tag.job) : next_job(probe, &tag);
    return r;
}

int processes_read(const struct probe *probe, struct process_list *list)
{
    CLEANUP(map_entries_release) struct map_entries entries = {0};
    int r = map_entries_read(probe->processes_fd, sizeof(uint32_t), sizeof(struct process), &entries);

    processes_release(list);
    *list = (struct process_list){(void *)buffer_take(&entries.values), entries.count};
    return r;
}

void processes_release(struct process_list *list)
{
    free(list->processes);
    *list = (struct process_list){0};
}

int processes_open(const struct probe *probe, const struct process *process)
{
    CLEANUP(closep) int pidfd = pidfd_from_pid((pid_t)process->pid);
    struct tag tag = {0};
    int r = pidfd < 0 ? pidfd : read_tag(probe, pidfd, &tag);

    if (r == 0 && tag.job != process->job)
        r = correct_tag(probe, pidfd, &tag);
    if (r < 0)
        return r;
    return tag.job == process->job ? TAKE_FD(pidfd) : -ESRCH;
}

int processes_signal(const struct probe *probe, const struct process *process, int signal_number)
{
    CLEANUP(closep) int pidfd = processes_open(probe, process);

    return pidfd < 0 ? pidfd : pidfd_signal(pidfd, signal_number);
}

int processes_let_go(struct probe *probe, const struct process *process)
{
    struct release release = {.start_time = process->start_time, .pid = process->pid, .again = true};
    int map = bpf_object__find_map_fd_by_name(probe->object, "scratch_release");
    uint32_t zero = 0;
    int r = 0;

    for (; r == 0 && release.again && release.passes < MOST_RELEASE_PASSES; release.passes++) {
        /* A thread that is in the middle of a fork may be waiting for this CPU. */
        if (release.passes >= USUAL_RELEASE_PASSES)
            usleep(RELEASE_PAUSE_US);
        release.again = false;
        r = bpf_map_update_elem(map, &zero, &release, BPF_ANY);
        r = r ?: late_programs_iterate(probe, PROGRAM_RELEASE) ?: bpf_map_lookup_elem(map, &zero, &release);
    }
    return r ?: release.job == BUDGET_NONE ? -ESRCH : 0;
}
