/* Fences a process that is already running, with its descendants (the program `seize`), and lets them go
 * again (`release`). The daemon repeats a pass until it changes nothing. A parent is fenced before its
 * children, so either the probe sees a fork, or the next pass finds the child. */
#include "walk.h"

char walk_license[] SEC("license") = "Dual MIT/GPL";

static __always_inline bool walk_covers(const struct walk *walk, __u32 index)
{
    struct budget *job = budget_at(index);

    return job && job->job.session == walk->session;
}

/* Makes a job for a child of the server and its descendants. The job has no limits until the daemon has seen
 * all of it, and knows that it is not a helper. */
static __always_inline __u32 subtree_begin(struct walk *walk)
{
    __u32 index = job_begin(walk->server, ROLE_PLAIN);
    struct budget *job = budget_at(index);

    if (!job) {
        walk->full = true;
        return BUDGET_NONE;
    }
    __builtin_memset(job->limits.max, 0xff, sizeof(job->limits.max));
    disk_limit(index, 0);
    job->job.preexisting = true;
    return index;
}

static __always_inline struct process *attach_process(struct walk *walk, struct task_struct *task)
{
    struct tag *tag = tag_of(task->group_leader);
    struct process *parent = NULL;
    __u32 job = walk->server;

    if (!tag || tag->job != job) {
        parent = process_find(task->real_parent);
        if (!parent || !walk_covers(walk, parent->job) || (tag && tag->next_job))
            return NULL;
        if (walk->uid != UID_ANY && task->cred->uid.val != walk->uid) {
            walk->foreign = true;
            return NULL;
        }
        job = parent->job == walk->server ? subtree_begin(walk) : parent->job;
    }
    if (job == BUDGET_NONE)
        return NULL;
    tag = tag_create(task->group_leader);
    if (tag)
        tag->job = job;
    if (!tag || !walk_record(task, parent, job))
        walk->full = true;
    job_formed(job);
    walk->again = true;
    return process_find(task);
}

SEC("iter/task")
int seize(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct walk *walk = walk_get();

    if (!task || !walk || task->flags & (PF_EXITING | PF_IO_WORKER))
        return 0;

    struct process *process = process_find(task);

    /* The task is still being forked. The probe's fork hook has either not run yet, or ran before the parent
     * was fenced, so another pass is needed. */
    if (task->__state & TASK_NEW) {
        process = process ?: process_find(task->real_parent);
        if (!tag_if_visible(task) && process && walk_covers(walk, process->job))
            walk->again = true;
        return 0;
    }
    process = process ?: attach_process(walk, task);
    if (!process || process->surplus || !walk_covers(walk, process->job))
        return 0;

    if (!walk_count_thread(walk, task, process->job))
        walk->full = true;
    return 0;
}

/* Refunds nothing: the daemon takes the session's whole use off the host's budget afterwards. */
SEC("iter/task")
int release(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct walk *walk = walk_get();

    if (!task || !walk)
        return 0;

    struct process *process = process_find(task);

    if (process && walk_covers(walk, process->job))
        walk_forget_process(walk, task, process);
    if (walk_covers(walk, tag_job(task))) {
        tag_delete(task);
        walk->again = true;
    }
    return 0;
}
