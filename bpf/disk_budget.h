/* Charging bytes written to a job and the budgets above it, and what happens at `disk_writes`. */
#pragma once

#include "budget.h"

#define DISK_WINDOW_UNIT_SHIFT 12 /* a slice counts in units of 4 KiB */

/* The bits of a verdict. */
#define DISK_STOP 1      /* the current process must die */
#define DISK_HAS_FLOOR 2 /* the daemon watches free space for the job */
#define DISK_OVER 4      /* a shared limit has been passed */

static __always_inline struct disk_budget *disk_budget_at(__u32 index)
{
    return index == BUDGET_NONE ? NULL : bpf_map_lookup_elem(&disk_budgets, &index);
}

/* Empties the record of a slot that has just been claimed. */
__noinline int disk_clear(__u32 index)
{
    struct disk_budget *disk = disk_budget_at(index);

    if (disk)
        *disk = (struct disk_budget){0};
    return 0;
}

__noinline int disk_limit(__u32 index, __u64 max)
{
    struct disk_budget *disk = disk_budget_at(index);

    if (disk)
        disk->limits.max = max;
    return 0;
}

/* Gives a new job the limit of the job or the session from which it has its other limits. */
__noinline int disk_inherit(__u32 index, __u32 from_index)
{
    const struct budget *from = budget_at(from_index);
    const struct disk_budget *disk = disk_budget_at(from_index);

    if (from && disk)
        disk_limit(index, from->kind == BUDGET_SESSION ? disk->job_max : disk->limits.max);
    return 0;
}

/* Gives the limits of the ceiling to a user's or a session's budget that a `fence` rule has made. */
__noinline int disk_limit_by_rule(__u32 index, __u32 limits_index, bool is_user)
{
    const struct rule_disk_limits *limits = bpf_map_lookup_elem(&disk_rules, &limits_index);
    struct disk_budget *disk = disk_budget_at(index);

    if (!limits || !disk)
        return 0;
    disk->limits = is_user ? limits->user : limits->session;
    disk->job_max = limits->call.max;
    return 0;
}

/* Adds to the budget's sliding window, and returns how many bytes that holds. Each word of a window has the
 * number of a slice of time in its lower half, and the signed count of that slice in its upper half. */
__noinline __s64 disk_window_add(__u32 index, __u32 window_seconds, __s64 units)
{
    __u32 zero = 0;
    const struct disk_scratch *scratch = bpf_map_lookup_elem(&scratch_disk, &zero);
    struct disk_window *window = bpf_map_lookup_elem(&disk_windows, &index);
    __u32 slice = bpf_ktime_get_boot_ns() / (window_seconds * SECOND_NS / (DISK_WINDOW_SLICES - 1));
    __s64 sum = 0;

    if (!window && scratch) {
        bpf_map_update_elem(&disk_windows, &index, &scratch->empty_window, BPF_NOEXIST);
        window = bpf_map_lookup_elem(&disk_windows, &index);
    }
    if (!window)
        return 0;

    __u64 *word = &window->slices[slice % DISK_WINDOW_SLICES];
    __u64 old = READ_ONCE(*word);

    /* If the exchange fails, another CPU has begun the slice. */
    if ((__u32)old != slice)
        __sync_val_compare_and_swap(word, old, slice);
    __sync_fetch_and_add(word, (__u64)units << 32);
    for (int i = 0; i < DISK_WINDOW_SLICES; i++) {
        __u64 each = READ_ONCE(window->slices[i]);
        /* All ones if the slice is within the window. A branch here would burden the verifier. */
        __s64 counts = ((__s64)(__u32)(slice - (__u32)each) - DISK_WINDOW_SLICES) >> 63;

        barrier_var(counts);
        sum += (__s64)each >> 32 & counts;
    }
    return sum * (1 << DISK_WINDOW_UNIT_SHIFT);
}

/* Whether a job that writes while a shared limit is passed by `over` bytes must end. Bytes written cannot be
 * given back, so ending another job would not help. Small writers and the server get a reserve, or the agent
 * could not even run a command that reads. */
static __always_inline bool disk_must_end(const struct budget *job, const struct disk_budget *own,
                                          const struct disk_limits *limits, __s64 over)
{
    __s64 reserve = DISK_SERVER_RESERVE + (__s64)(limits->max / 10);

    if (job->job.is_server)
        return own->excess > reserve || (!limits->window_seconds && own->written > (__s64)limits->max);
    return own->written > DISK_SMALL_WRITER || over > reserve;
}

/* The job has written while the budget at `index` is `over` bytes beyond its limit. Returns the verdict. */
static __always_inline int disk_breach(__u32 index, __u32 job_index, __s64 over)
{
    const struct budget *budget = budget_at(index);
    const struct disk_budget *disk = disk_budget_at(index);
    const struct disk_budget *own = disk_budget_at(job_index);
    struct budget *job = budget_at(job_index);

    if (!budget || !disk || !own || !job)
        return 0;
    if (budget->kind < BUDGET_SESSION || budget->limits.observed & 1U << LIMIT_DISK_WRITES)
        return budget_breach(index, job_index, LIMIT_DISK_WRITES, 0, 0) & STOP_JOB ? DISK_STOP : 0;
    if (budget_is_immune(job) || !disk_must_end(job, own, &disk->limits, over))
        return DISK_OVER;
    if (job->ending)
        return DISK_STOP;

    struct budget *first = job->job.part == PART_PROGRAM ? budget_at(job->job.origin) : NULL;

    event_count_activity(job->job.session);
    job->job.limit_budget = index;
    __sync_val_compare_and_swap(&job->ending, 0, LIMIT_DISK_WRITES + 1);
    /* The rest of an agent's command must not go on to its next step. */
    if (first)
        __sync_val_compare_and_swap(&first->ending, 0, ENDING_BY_DAEMON);
    event_limit(job_index, index);
    return DISK_STOP;
}

/* Adds at one level, and returns the amount that its limit is compared with. */
__noinline __s64 disk_add_level(__u32 index, __s64 bytes)
{
    struct disk_budget *disk = disk_budget_at(index);

    if (!disk)
        return 0;

    __s64 used = __sync_fetch_and_add(&disk->written, bytes) + bytes;
    __u32 window_seconds = READ_ONCE(disk->limits.window_seconds);

    if (used > disk->peak)
        disk->peak = used;

    /* The units come from the total, so that writes which are smaller than one add up. */
    __s64 units = (used >> DISK_WINDOW_UNIT_SHIFT) - ((used - bytes) >> DISK_WINDOW_UNIT_SHIFT);

    return window_seconds ? disk_window_add(index, window_seconds, units) : used;
}

/* One level of disk_charge(). With BUDGET_NONE for `job` it checks no limit. */
__noinline int disk_charge_level(__u32 index, __u32 job, __s64 bytes)
{
    const struct budget *budget = budget_at(index);
    const struct disk_budget *disk = disk_budget_at(index);

    if (!budget || !disk)
        return 0;

    __s64 used = disk_add_level(index, bytes);
    __s64 max = (__s64)READ_ONCE(disk->limits.max);
    int verdict = disk->limits.has_floor ? DISK_HAS_FLOOR : 0;

    if (budget->ending == LIMIT_DISK_WRITES + 1)
        return verdict | DISK_STOP;
    return job != BUDGET_NONE && max && used > max ? verdict | disk_breach(index, job, used - max) : verdict;
}

/* Adds to a job and every level above it, and returns the verdict. */
__noinline int disk_charge(__u32 job, __s64 bytes)
{
    struct budget *budget;
    __u32 index = job;
    bool deferred = false;
    int verdict = 0;

    FOR_EACH_LEVEL(budget, index)
    {
        /* The parent is read first. If the daemon moves the job just now, the new parent may then miss this
         * amount, but never gets it twice. */
        __u32 parent = budget_parent(budget);
        bool is_checked = !budget_is_deferred(budget, &deferred) && !(verdict & DISK_STOP);

        verdict |= disk_charge_level(index, is_checked ? job : BUDGET_NONE, bytes);
        index = parent;
    }

    struct disk_budget *own = disk_budget_at(job);

    if (own)
        own->excess = verdict & DISK_OVER ? own->excess + bytes : 0;
    return verdict;
}

/* Subtracts at this level and those above. */
static __always_inline void disk_refund(__u32 index, __s64 bytes)
{
    struct budget *budget;

    FOR_EACH_LEVEL(budget, index)
    {
        disk_add_level(index, -bytes);
        index = budget_parent(budget);
    }
}

/* Whether this level or one above has a floor. */
__noinline int disk_has_floor(__u32 index)
{
    struct budget *budget;

    FOR_EACH_LEVEL(budget, index)
    {
        const struct disk_budget *disk = disk_budget_at(index);

        if (disk && disk->limits.has_floor)
            return true;
        index = budget_parent(budget);
    }
    return false;
}
