#include "probe/roster.h"

#include <bpf/bpf.h>

#include "util/pidfd.h"

enum {
    BATCH = 512,
};

static struct budget *next_job(const struct probe *probe, const struct tag *tag)
{
    struct budget *job = budget_at(probe, tag->next_job);

    return job && job->serial == tag->next_serial ? job : NULL;
}

int roster_enrol(const struct probe *probe, int pidfd, const struct budget *job)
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

int roster_mark(const struct probe *probe, int pidfd, const struct budget *job)
{
    return bpf_map_update_elem(probe->tags_fd, &pidfd, &(struct tag){.job = budget_index(probe, job)},
                               BPF_ANY);
}

int roster_job_of(const struct probe *probe, int pidfd, struct budget **job)
{
    struct tag tag = {0};
    int r = bpf_map_lookup_elem(probe->tags_fd, &pidfd, &tag);

    /* A process that is gone has no tag either. */
    if (r == -ENOENT && pidfd_signal(pidfd, 0) == -ESRCH)
        return -ESRCH;
    if (r < 0 && r != -ENOENT)
        return r;
    *job = tag.job ? budget_at(probe, tag.job) : next_job(probe, &tag);
    return 0;
}

int roster_read(const struct probe *probe, struct roster *roster)
{
    uint32_t keys[BATCH];
    uint32_t position;
    int r = 0;

    for (bool first = true; r == 0; first = false) {
        uint32_t count = BATCH;

        roster->processes = memory_resize(roster->processes, roster->count + BATCH, sizeof(struct process));
        r = bpf_map_lookup_batch(probe->processes_fd, first ? NULL : &position, &position, keys,
                                 roster->processes + roster->count, &count, NULL);
        if (r == 0 || r == -ENOENT)
            roster->count += count;
    }
    return r == -ENOENT ? 0 : r;
}

void roster_release(struct roster *roster)
{
    free(roster->processes);
    *roster = (struct roster){0};
}

int roster_open(const struct probe *probe, const struct process *process)
{
    CLEANUP(closep) int pidfd = pidfd_from_pid((pid_t)process->pid);
    struct budget *job = NULL;

    if (pidfd < 0)
        return pidfd;

    int r = roster_job_of(probe, pidfd, &job);

    if (r < 0)
        return r;
    return budget_index(probe, job) == process->job ? TAKE_FD(pidfd) : -ESRCH;
}

int roster_signal(const struct probe *probe, const struct process *process, int signal_number)
{
    CLEANUP(closep) int pidfd = roster_open(probe, process);

    return pidfd < 0 ? pidfd : pidfd_signal(pidfd, signal_number);
}
