/* Memory. A process is charged its anonymous and swapped pages less those that it had at its fork, so that
 * no page counts twice. */
#pragma once

#include "budget.h"

#define ESTATE_MIN_PAGES 256 /* a smaller process leaves nothing worth a map entry */

/* Since 6.2 a counter trails by up to a batch of pages for each CPU that the process has run on. The test
 * is for a field, since for a missing type libbpf would search the BTF of every module. The verifier
 * cannot follow the old layout's chain of typedefs, so a helper reads it. */
#define MEMORY_COUNTER(mm, member) \
    ({ \
        __s64 pages_ = \
            bpf_core_field_exists(((struct mm_struct___before_6_2 *)0)->rss_stat.count) \
                ? BPF_CORE_READ((struct mm_struct___before_6_2 *)(mm), rss_stat.count[member].counter) \
                : (mm)->rss_stat[member].count; \
        pages_ > 0 ? pages_ : 0; \
    })

static __always_inline __s64 memory_private(struct mm_struct *mm)
{
    return MEMORY_COUNTER(mm, MM_ANONPAGES) + MEMORY_COUNTER(mm, MM_SWAPENTS);
}

/* Lets go of an estate. The last holder gets its pages, which are still charged. */
static __always_inline __s64 estate_drop(__u64 id)
{
    struct estate *estate = id ? bpf_map_lookup_elem(&estates, &id) : NULL;

    if (!estate || __sync_fetch_and_add(&estate->holders, -1) != 1)
        return 0;

    __s64 pages = estate->pages;

    bpf_map_delete_elem(&estates, &id);
    return pages;
}

/* Makes a child an heir of its parent, or else "allocate, fork, exit" would be free. */
static __always_inline __u64 estate_share(struct process *parent)
{
    struct probe_state *shared = state_get();
    __u64 id = parent->estate;

    if (!shared || parent->baseline + parent->charged < ESTATE_MIN_PAGES)
        return 0;
    if (!id) {
        struct estate fresh = {.holders = 1};

        id = __sync_fetch_and_add(&shared->estates, 1) + 1;
        if (bpf_map_update_elem(&estates, &id, &fresh, BPF_NOEXIST))
            return 0;
        if (__sync_val_compare_and_swap(&parent->estate, 0, id)) {
            bpf_map_delete_elem(&estates, &id);
            id = parent->estate;
        }
    }

    struct estate *estate = bpf_map_lookup_elem(&estates, &id);

    if (!estate)
        return 0;
    __sync_fetch_and_add(&estate->holders, 1);
    estate->shareable = parent->charged;
    return id;
}

/* A sole heir makes the estate its own charge, and so is refunded what it has freed. */
static __always_inline void estate_claim(struct process *process)
{
    __u64 id = process->inherited;
    struct estate *estate = id ? bpf_map_lookup_elem(&estates, &id) : NULL;

    if (!estate || estate->holders != 1)
        return;

    __s64 pages = estate_drop(__sync_lock_test_and_set(&process->inherited, 0));

    process->baseline -= MIN(process->baseline, pages);
    __sync_fetch_and_add(&process->charged, pages);
}

/* At exec and at exit. */
static __always_inline void memory_leave(struct process *process)
{
    __s64 inherited = estate_drop(__sync_lock_test_and_set(&process->inherited, 0));
    __s64 held = __sync_lock_test_and_set(&process->charged, 0) + inherited;
    __u64 id = __sync_lock_test_and_set(&process->estate, 0);
    struct estate *estate = id ? bpf_map_lookup_elem(&estates, &id) : NULL;

    if (estate) {
        estate->pages = MIN(held, estate->shareable + inherited);
        held -= estate->pages;
        held += estate_drop(id);
    }
    process->baseline = 0;
    process->shared = 0;
    process->lender = 0;
    if (held)
        budget_add(process->job, METER_MEMORY, -held);
}

/* Brings the charge up to date, and returns the verdict. */
static __always_inline int memory_update(struct process *process, struct mm_struct *mm)
{
    __s64 private = memory_private(mm);
    __s64 shared = MEMORY_COUNTER(mm, MM_SHMEMPAGES);

    if (private - process->baseline == process->charged && shared == process->shared)
        return 0;
    estate_claim(process);
    process->baseline = MIN(process->baseline, private);

    __s64 charge = private - process->baseline;
    __s64 growth = charge - __sync_lock_test_and_set(&process->charged, charge);
    bool grew = growth > 0 || shared > process->shared;

    process->shared = shared;
    /* Each of eight workers on one segment shows all of it, so shared pages are never summed. */
    return grew ? budget_take(process->job, METER_MEMORY, growth, shared)
                : budget_add(process->job, METER_MEMORY, growth);
}
