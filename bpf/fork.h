/* A fork or a new thread: which job it joins, and whether it fits. */
#pragma once

#include "process.h"
#include "spawn_rate.h"

static __always_inline __u32 job_claim(struct probe_state *shared)
{
    for (int try = 0; try < BUDGET_CLAIM_TRIES; try++) {
        __u32 serial = __sync_fetch_and_add(&shared->serials, 1);
        __u32 index = budget_slot(serial, shared->slots);
        struct budget *budget = budget_at(index);

        if (budget && !__sync_val_compare_and_swap(&budget->serial, 0, serial))
            return index;
    }
    return BUDGET_NONE;
}

/* A new job for a child of the server, under the budget that the session's intake names. */
__noinline int job_begin(__u32 origin_index)
{
    struct probe_state *shared = state_get();
    struct budget *origin = budget_at(origin_index);
    struct budget *session = origin ? budget_at(origin->job.session) : NULL;

    if (!shared || !session)
        return BUDGET_NONE;

    __u32 index = job_claim(shared);
    struct budget *job = budget_at(index);

    if (!job)
        return BUDGET_NONE;
    /* An add that fetches is a full barrier: the daemon sees this count, or this fork sees the new intake. */
    __u32 begun = __sync_fetch_and_add(&session->session.jobs_begun, 1);
    barrier_var(begun);

    job->job.serves = session->session.starting;

    __u64 intake = job->job.serves ? origin->job.session : READ_ONCE(session->session.intake);
    struct budget *parent = budget_at(word_index(intake));

    if (parent && parent->kind != BUDGET_CALL && !job->job.serves)
        job->limits = session->session.job_limits;
    else
        __builtin_memset(job->limits.max, 0xff, sizeof(job->limits.max));
    for (int meter = 0; meter < METER_COUNT; meter++)
        job->use[meter] = word_index(intake);
    job->job.born = bpf_ktime_get_ns();
    job->job.session = origin->job.session;
    job->job.epoch = word_value(intake);
    job->job.origin = origin_index;
    job->job.forming = true;
    __sync_lock_test_and_set(&job->kind, BUDGET_JOB);
    return (int)index;
}

/* The fork that began a job is over, whether or not it made a process. */
__noinline int job_formed(__u32 index)
{
    struct budget *job = budget_at(index);

    if (job && job->job.forming) {
        job->job.forming = false;
        event_job(index, budget_use(job, METER_PROCESSES) > 0 ? EVENT_JOB : EVENT_IDLE);
    }
    return 0;
}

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
    if (own && own->job.serves && !own->ending && !thread) {
        __u32 fresh = job_begin(parent->job);

        if (fresh == BUDGET_NONE) {
            budget_breach(own->job.session, parent->job, LIMIT_CAPACITY, 0, 0);
            return false;
        }
        *job = fresh;
    }
    if (!thread && zombie_check(*job, false))
        zombie_recount();

    int verdict = fork_charge(*job, thread);

    /* The server is no part of the job that it starts. */
    if (verdict & STOP_CURRENT || (verdict & STOP_JOB && *job == parent->job))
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
    if (tag->reserved_job)
        fork_refund(word_index(tag->reserved_job), tag->reserved_job & RESERVED_THREAD);
    tag->reserved_job = BUDGET_NONE;
    tag->reserved_task = 0;
}

/* Not inlined: the record would lie on the stack under fork_admit()'s calls, which have 512 bytes in all. */
static __noinline bool fork_record(struct process *parent, struct task_struct *child, __u32 job, bool surplus)
{
    struct process process = {.ppid = parent->pid, .root = job != parent->job, .surplus = surplus};
    __u32 tgid = child->tgid;

    process_describe(&process, child, job);
    process.from_server = process.root || (parent->from_server && !parent->execed);
    if (process.mm == parent->mm) {
        process.lender = parent->lender ?: bpf_get_current_pid_tgid() >> 32;
    } else {
        process.baseline = memory_private(child->mm);
        process.inherited = process.root || surplus ? 0 : estate_share(parent);
    }
    if (!bpf_map_update_elem(&processes, &tgid, &process, BPF_ANY))
        return true;
    estate_drop(process.inherited);
    return false;
}

/* Tags a child that has not run yet. Returns whether it must be killed. */
static __always_inline bool fork_finish(struct task_struct *task, struct task_struct *child)
{
    bool doomed = false;
    struct process *parent = process_current(task, &doomed);
    bool thread = child->tgid == task->tgid;

    /* While a daemon replaces the programs, the old and the new one both see this fork. */
    if ((!parent && !doomed) || tag_of(child))
        return false;

    struct tag *own = tag_of(task);
    struct tag *tag = tag_create(child);
    bool admitted = true;
    __u32 job;

    if (!parent) {
        if (tag)
            tag->doomed = true;
        return true;
    }
    if (own && own->reserved_task == address_of(child)) {
        job = word_index(own->reserved_job);
        own->reserved_job = BUDGET_NONE;
        own->reserved_task = 0;
    } else {
        admitted = fork_admit(parent, thread, &job);
    }
    if (admitted && (!tag || (!thread && !fork_record(parent, child, job, false)))) {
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
    return !admitted;
}
