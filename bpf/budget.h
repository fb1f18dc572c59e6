/* Charging a job and the budgets above it, and what happens at a limit. */
#pragma once

#include "event.h"

/* The bits of a verdict. Zero means that everything may go on. */
#define STOP_SURPLUS 1 /* the new process or thread must not run */
#define STOP_JOB 2     /* the job is ending */
#define STOP_CURRENT 4 /* the current process must die, even if it is the server */

#define FOR_EACH_LEVEL(budget, index) \
    for (int depth_ = 0; depth_ < BUDGET_MAX_DEPTH && ((budget) = budget_at(index)); depth_++)

static __always_inline __s64 budget_use(struct budget *budget, enum meter meter)
{
    return word_value(READ_ONCE(budget->use[meter]));
}

static __always_inline __u32 budget_parent(struct budget *budget)
{
    return word_index(READ_ONCE(budget->use[METER_PROCESSES]));
}

/* Only for a budget that counts nothing. */
static __always_inline void budget_init_parent(struct budget *budget, __u32 parent)
{
    for (int meter = 0; meter < METER_COUNT; meter++)
        budget->use[meter] = parent;
}

/* The index of the budget of the user whose session the job belongs to, or BUDGET_NONE. */
static __always_inline __u32 budget_user_of(const struct budget *job)
{
    const struct budget *session = job ? budget_at(job->job.session) : NULL;

    return session ? session->session.user : BUDGET_NONE;
}

/* No limit stops a server that was running before its session began. */
static __always_inline bool budget_is_immune(const struct budget *job)
{
    return job && job->job.is_server && job->job.preexisting;
}

/* A pod's server is left to its container's own memory limit, of which the session's is only a part. */
static __always_inline bool budget_spares_server(const struct budget *budget, const struct budget *job,
                                                 __u32 limit)
{
    return limit == LIMIT_MEMORY && job->job.is_server && budget->kind == BUDGET_SESSION &&
           budget->session.traits & SESSION_IS_POD;
}

/* Whether the limits of this level are put off until the daemon has read the job's argv. Call it for each
 * level from the job upwards: `deferred` carries the job's state to the levels above. */
static __always_inline bool budget_is_deferred(struct budget *budget, bool *deferred)
{
    if (budget->kind == BUDGET_JOB)
        *deferred =
            budget->job.limits_deferred_until && bpf_ktime_get_ns() < budget->job.limits_deferred_until;
    return *deferred && budget->kind < BUDGET_SESSION;
}

/* Whether the new process or thread can be stopped without ending its job. If the mechanism cannot make a
 * clone fail, a thread can only be killed with its whole process. */
static __always_inline bool budget_can_refuse(__u32 limit)
{
    struct probe_state *shared = state_get();

    if (limit == LIMIT_THREADS)
        return shared && shared->can_refuse;
    return limit == LIMIT_PROCESSES || limit == LIMIT_SPAWN_RATE || limit == LIMIT_CAPACITY;
}

/* The verdict at a limit that many jobs share. The job that happens to fork or allocate next need not be the
 * one at fault, so the probe ends it only when the jobs together are a tenth over the limit. Until then the
 * daemon picks the job to end. */
static __always_inline int budget_breach_shared(__u32 index, __u32 kind, struct budget *job, __u32 limit,
                                                __s64 used, __s64 max)
{
    if (limit == LIMIT_CPU_TIME)
        return 0;
    if (limit == LIMIT_UNREAPED && used <= max + UNREAPED_SLACK)
        return 0;
    if (limit == LIMIT_UNREAPED)
        return STOP_SURPLUS | (kind == BUDGET_KIND_HOST || kind == BUDGET_USER ? 0 : STOP_CURRENT);
    if (budget_can_refuse(limit))
        return STOP_SURPLUS;
    if (used <= max + (__s64)((__u64)max / 10))
        return 0;
    if (job->job.is_server &&
        budget_use(job, limit == LIMIT_MEMORY ? METER_MEMORY : METER_THREADS) < max >> 1)
        return 0;
    job->job.limit_budget = index;
    __sync_val_compare_and_swap(&job->ending, 0, limit + 1);
    return STOP_SURPLUS | STOP_JOB;
}

/* Records a refusal in the job's `hit`. Returns false if the daemon has yet to read an earlier one. */
static __always_inline bool budget_mark_refusal(struct budget *job, __u32 mark)
{
    __u32 hit = READ_ONCE(job->hit);

    /* The exchange fails only if another refusal or a limit's bit was set meanwhile. Each of those is set
     * once, which bounds the loop. */
    for (int try = 0; try <= LIMIT_COUNT && !(hit & REFUSAL_MASK); try++) {
        __u32 seen = __sync_val_compare_and_swap(&job->hit, hit, hit | mark);

        if (seen == hit)
            return true;
        hit = seen;
    }
    return false;
}

/* The job has taken the budget at `index` over a limit. Decides the verdict, and tells the daemon. */
__noinline int budget_breach(__u32 index, __u32 job_index, __u32 limit, __s64 used, __s64 max)
{
    struct budget *budget = budget_at(index);
    struct budget *job = budget_at(job_index);
    __u32 bit = 1U << limit;
    int verdict = STOP_SURPLUS;

    if (!budget || !job)
        return 0;
    event_count_activity(job->job.session);
    if (budget->limits.observed & bit || budget->kind == BUDGET_SHARED || budget_is_immune(job) ||
        budget_spares_server(budget, job, limit)) {
        verdict = 0;
    } else if (budget->kind >= BUDGET_SESSION) {
        verdict = budget_breach_shared(index, budget->kind, job, limit, used, max);
    } else if (!budget->limits.refuse || !budget_can_refuse(limit)) {
        /* Set this before any signal is sent. If the kill makes the server reply, the daemon must already
         * find the call stopped. */
        __sync_val_compare_and_swap(&budget->ending, 0, limit + 1);
        verdict |= STOP_JOB;

        /* The rest of the command must not go on to its next step. */
        struct budget *first = job->job.part == PART_PROGRAM ? budget_at(job->job.origin) : NULL;

        if (first)
            __sync_val_compare_and_swap(&first->ending, 0, ENDING_BY_DAEMON);
    }

    bool first = !(budget->hit & bit) && !(__sync_fetch_and_or(&budget->hit, bit) & bit);

    if (verdict & STOP_JOB || (verdict && budget_mark_refusal(job, refusal_make(index, limit))) || first)
        event_limit(job_index, index);
    return verdict;
}

/* Adds to a meter at this level and those above, whatever the limits. */
__noinline int budget_add_upwards(__u32 index, __u32 meter, __s64 amount)
{
    struct budget *budget;

    if (meter >= METER_COUNT)
        return 0;
    FOR_EACH_LEVEL(budget, index)
    {
        index = word_index(__sync_fetch_and_add(&budget->use[meter], word_make(amount, 0)));
    }
    return 0;
}

/* The budget of the container that a job runs in. It is charged in addition to the job's own levels, and has
 * no parent. */
static __always_inline __u32 budget_of_container(__u32 index)
{
    struct budget *job = budget_at(index);

    return job ? job->job.container_budget : BUDGET_NONE;
}

static __always_inline int budget_add(__u32 job, __u32 meter, __s64 amount)
{
    __u32 container_budget = budget_of_container(job);

    if (container_budget != BUDGET_NONE)
        budget_add_upwards(container_budget, meter, amount);
    return budget_add_upwards(job, meter, amount);
}

/* One level of budget_take(). Returns the verdict in the upper bits, and the index of the next level in the
 * lower WORD_SHIFT bits. */
__noinline int budget_take_level(__u32 index, __u32 job, __u32 meter, __s64 amount, __s64 unsummed)
{
    struct budget *budget = budget_at(index);
    int verdict = 0;

    if (!budget || meter > METER_CPU)
        return 0;

    __u64 word = __sync_fetch_and_add(&budget->use[meter], word_make(amount, 0));
    __s64 used = word_value(word) + amount + unsummed;
    __s64 max = budget->limits.max[meter];

    if (max != BUDGET_UNLIMITED && meter == METER_CPU)
        max *= 1000;
    if (budget->ending)
        verdict = STOP_SURPLUS | STOP_JOB;
    else if (job != BUDGET_NONE && budget->limits.max[meter] != BUDGET_UNLIMITED && used > max)
        verdict = budget_breach(index, job, meter, used, max);
    if (meter < METER_CPU && (!verdict || meter == METER_MEMORY) && used > budget->peak[meter])
        budget->peak[meter] = used;
    return verdict << WORD_SHIFT | word_index(word);
}

/* Adds to a meter at every level and returns the verdict of the limits. `unsummed` counts against them but
 * is not added. */
__noinline int budget_take(__u32 job, __u32 meter, __s64 amount, __s64 unsummed)
{
    struct budget *budget;
    __u32 container_budget = budget_of_container(job);
    __u32 index = job;
    bool deferred = false;

    FOR_EACH_LEVEL(budget, index)
    {
        __u32 checked = budget_is_deferred(budget, &deferred) ? BUDGET_NONE : job;
        int result = budget_take_level(index, checked, meter, amount, unsummed);

        index = word_index(result);
        if (result >> WORD_SHIFT) {
            /* This level has stopped it, so the levels above are charged without a check of their limits. */
            budget_add_upwards(index, meter, amount);
            budget_add_upwards(container_budget, meter, amount);
            return result >> WORD_SHIFT;
        }
    }
    return container_budget == BUDGET_NONE
               ? 0
               : budget_take_level(container_budget, job, meter, amount, unsummed) >> WORD_SHIFT;
}

/* Tells the daemon if nothing of the job runs any more. */
__noinline int budget_report_idle(__u32 index)
{
    struct budget *job = budget_at(index);

    if (job && budget_use(job, METER_PROCESSES) <= 0 && budget_use(job, METER_THREADS) <= 0)
        event_job(index, EVENT_IDLE);
    return 0;
}
