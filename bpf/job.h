/* The start of a job. */
#pragma once

#include "disk_budget.h"

#define USER_MOST_UNSEEN_JOBS 128

/* Takes a free slot of the table of budgets from the share of the user whose budget is at the index `user`.
 * That is BUDGET_NONE for the user's budget itself. Returns the slot's index, or BUDGET_NONE. */
__noinline int budget_claim(__u32 user)
{
    struct probe_state *shared = state_get();

    for (int try = 0; shared && try < BUDGET_CLAIM_TRIES; try++) {
        __u32 serial = __sync_fetch_and_add(&shared->serials, 1);
        __u32 index = budget_slot(serial, shared->slots, try);
        struct budget *budget = budget_at(index);

        if (index >= BUDGET_NEAR_SLOTS)
            shared->crowded = true;
        if (budget && budget_slot_is_open(index, user) &&
            !__sync_val_compare_and_swap(&budget->serial, 0, serial)) {
            disk_clear(index);
            return (int)index;
        }
    }
    return BUDGET_NONE;
}

/* Whether what a job starts now is part of the server. The daemon ends the start of a silent server that a
 * rule has fenced, and this does the same while there is no daemon. */
static __always_inline bool job_is_starting(const struct budget *job, const struct budget *session)
{
    return job->job.is_server && session->session.starting &&
           (!session->session.fenced_as ||
            bpf_ktime_get_ns() - job->job.born < RULE_STARTUP_SECONDS * SECOND_NS);
}

/* The `new_job_target` of the session at `index`. Between two calls of a loan, that is the session itself. */
static __always_inline __u64 job_read_target(const struct budget *session, __u32 index)
{
    __u64 target = READ_ONCE(session->session.new_job_target);
    const struct budget *parent = budget_at(word_index(target));
    __u32 zero = 0;

    if (!parent || parent->kind != BUDGET_CALL || !READ_ONCE(parent->call.is_lent))
        return target;

    const struct loan_memory *memory = bpf_map_lookup_elem(&loan, &zero);

    return !memory || READ_ONCE(memory->state) & LOAN_IN_CALL ? target : word_make(word_value(target), index);
}

/* Prepares a job that the job at `origin_index` has started. If that is the server, the new job goes under
 * the budget that the session's `new_job_target` names. Otherwise it gets the same parent as its origin. */
__noinline int job_prepare(__u32 origin_index, __u32 role)
{
    struct budget *origin = budget_at(origin_index);
    struct budget *session = origin ? budget_at(origin->job.session) : NULL;

    if (!session)
        return BUDGET_NONE;

    __u32 index = budget_claim(session->session.user);
    struct budget *job = budget_at(index);

    if (!job)
        return BUDGET_NONE;
    /* An atomic add that fetches is a full barrier. So when the daemon changes `new_job_target`, either it
     * sees this count, or this fork sees the change. */
    __u32 begun = __sync_fetch_and_add(&session->session.jobs_begun, 1);
    barrier_var(begun);
    event_count_activity(origin->job.session);

    bool starting = job_is_starting(origin, session);
    __u64 new_job_target = starting ? origin->job.session : job_read_target(session, origin->job.session);

    if (!origin->job.is_server)
        new_job_target = word_make(origin->job.epoch, budget_parent(origin));
    job->job.is_server = starting && role != ROLE_CONTAINER;
    job->job.role = role;

    struct budget *parent = budget_at(word_index(new_job_target));

    if (!origin->job.is_server) {
        job->limits = origin->limits;
        disk_inherit(index, origin_index);
    } else if (parent && parent->kind != BUDGET_CALL && !starting) {
        job->limits = session->session.job_limits;
        disk_inherit(index, origin->job.session);
    } else {
        __builtin_memset(job->limits.max, 0xff, sizeof(job->limits.max));
    }
    budget_init_parent(job, word_index(new_job_target));
    job->job.born = bpf_ktime_get_ns();
    job->job.session = origin->job.session;
    job->job.epoch = word_value(new_job_target);
    job->job.origin = origin_index;
    job->job.fork_pending = true;
    if (session->session.traits & SESSION_IS_AGENT && origin->job.is_server && !origin->job.helper &&
        role == ROLE_PLAIN) {
        job->job.part = PART_COMMAND;
        job->job.programs = 0;
    }
    return (int)index;
}

/* Only the daemon frees a job. While it is away, the commands of a login shell must not use up the table, so
 * after a few the rest stay in the shell's own job. They have no limits of their own in either case. */
static __always_inline bool job_may_begin(const struct budget *server)
{
    const struct budget *session = budget_at(server->job.session);

    return !session || session->session.fenced_as != FENCED_AS_USER ||
           (__s32)(session->session.jobs_begun - session->session.jobs_seen) < USER_MOST_UNSEEN_JOBS;
}

/* From now on the daemon can find a job that was prepared. */
static __always_inline void job_publish(struct budget *job)
{
    __sync_lock_test_and_set(&job->kind, BUDGET_JOB);
}

static __always_inline __u32 job_begin(__u32 origin_index, __u32 role)
{
    __u32 index = job_prepare(origin_index, role);
    struct budget *job = budget_at(index);

    if (job)
        job_publish(job);
    return index;
}

/* The fork that began a job is over, whether or not it made a process. */
__noinline int job_formed(__u32 index)
{
    struct budget *job = budget_at(index);

    if (job && job->job.fork_pending) {
        job->job.fork_pending = false;
        event_job(index, budget_use(job, METER_PROCESSES) > 0 ? EVENT_JOB : EVENT_IDLE);
    }
    return 0;
}
