/* A fork or a new thread: which job it joins, and whether it fits. */
#pragma once

#include "runtime.h"
#include "spawn_rate.h"
#include "wait.h"

/* Charges a new process or thread, unless it must be stopped. */
__noinline int fork_charge(__u32 job, bool thread)
{
    int verdict = thread ? 0 : budget_take(job, METER_PROCESSES, 1, 0);

    if (!verdict) {
        verdict = budget_take(job, METER_THREADS, 1, 0);
        if (!verdict && !thread)
            verdict = zombie_check(job, true) ?: spawn_rate_take(job);
        if (verdict)
            budget_add(job, METER_THREADS, -1);
    } else {
        verdict |= zombie_check(job, true);
    }
    if (verdict && !thread)
        budget_add(job, METER_PROCESSES, -1);
    return verdict;
}

/* Picks the child's job and charges it. Returns whether the child may run. */
static __always_inline bool fork_admit(struct process *parent, bool thread, __u32 *job)
{
    struct budget *own = budget_at(parent->job);

    *job = parent->job;
    if (own && own->job.is_server && !own->ending && !thread && job_may_begin(own)) {
        __u32 fresh = job_begin(parent->job, ROLE_PLAIN);

        if (fresh == BUDGET_NONE) {
            budget_breach(own->job.session, parent->job, LIMIT_CAPACITY, 0, 0);
            return false;
        }
        *job = fresh;
    }
    if (!thread && zombie_check(*job, false))
        zombie_recount();

    int verdict = fork_charge(*job, thread);

    /* If the fork would have begun a new job, a verdict that ends that job must not kill the server. */
    if (!budget_is_immune(own) && (verdict & STOP_CURRENT || (verdict & STOP_JOB && *job == parent->job)))
        bpf_send_signal(SIGKILL);
    return !verdict;
}

/* Gives back what fork_admit() charged. */
__noinline int fork_refund(__u32 job, bool thread)
{
    if (!thread)
        budget_add(job, METER_PROCESSES, -1);
    budget_add(job, METER_THREADS, -1);
    return job_formed(job);
}

/* A reservation is the job's index, with this bit for a thread. */
#define RESERVED_THREAD (1U << WORD_SHIFT)

static __always_inline void fork_cancel_reservation(struct tag *tag)
{
    /* The exchange lets only one of the thread and release_thread() make the refund. */
    __u32 reserved =
        tag->reserved_job ? __sync_lock_test_and_set(&tag->reserved_job, BUDGET_NONE) : BUDGET_NONE;

    if (reserved)
        fork_refund(word_index(reserved), reserved & RESERVED_THREAD);
    tag->reserved_task = 0;
}

/* The job that the current task was charged to for this child, or BUDGET_NONE. */
__noinline int fork_take_reservation(__u64 child)
{
    struct tag *tag = tag_of(bpf_get_current_task_btf());

    if (!tag || tag->reserved_task != child)
        return BUDGET_NONE;

    __u32 job = word_index(__sync_lock_test_and_set(&tag->reserved_job, BUDGET_NONE));

    tag->reserved_task = 0;
    return (int)job;
}

/* Not inlined, because the record would then be on the stack during fork_admit()'s calls, and the whole stack
 * has only 512 bytes. */
static __noinline bool fork_record(struct process *parent, struct task_struct *child, __u32 job, bool surplus)
{
    struct process process = {
        .ppid = parent->pid, .root = job != parent->job, .surplus = surplus, .monitor = parent->monitor};
    __u32 tgid = child->tgid;

    process_describe(&process, child, job);
    process.from_server = process.root || (parent->from_server && !parent->execed);
    memory_fork(&process, parent, child->mm);
    if (!bpf_map_update_elem(&processes, &tgid, &process, BPF_ANY))
        return true;
    inherited_leave(&process);
    return false;
}

/* Tags a child that has not run yet. Returns whether it must be killed. */
static __always_inline bool fork_finish(struct task_struct *task, struct task_struct *child)
{
    bool doomed = false;
    struct process *parent = process_current(task, &doomed);
    bool thread = child->tgid == task->tgid;

    if (!parent && !doomed) {
        container_fork(task, child);
        return false;
    }
    /* The child has a tag already if two programs see this fork, as they do while a daemon replaces the old
     * programs with its own. */
    if (tag_of(child))
        return false;

    __u32 job = parent ? fork_take_reservation(address_of(child)) : BUDGET_NONE;
    bool admitted = job != BUDGET_NONE || (parent && fork_admit(parent, thread, &job));
    struct tag *tag = tag_create(child);

    if (!parent) {
        if (tag)
            tag->doomed = true;
        return true;
    }
    if (admitted && (!tag || !spare_charge(address_of(child), budget_user_of(budget_at(job))) ||
                     (!thread && !fork_record(parent, child, job, false)))) {
        budget_breach(job, job, LIMIT_CAPACITY, 0, 0);
        fork_refund(job, thread);
        admitted = false;
    }
    if (tag) {
        tag->job = job;
        tag->counted = admitted;
        tag->doomed = !admitted;
    }
    if (!admitted && !thread) {
        fork_record(parent, child, job, true);
        if (!zombie_add(child, job))
            budget_breach(job, job, LIMIT_CAPACITY, 0, 0);
    }
    if (job != parent->job)
        job_formed(job);
    else if (admitted && !thread)
        wait_after_growth(job, WAIT_PROCESSES);
    return !admitted;
}
