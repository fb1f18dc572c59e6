/* Estates. The children that a process has forked are its heirs until they exec or exit. When it leaves, the
 * pages that they still hold stay charged, or else "allocate, fork, exit" would be free. */
#pragma once

#include "budget.h"

#define ESTATE_MIN_PAGES 256 /* a smaller process leaves nothing worth a map entry */
/* The share of an heir that runs in the owner's address space. It lifts the mean above any real size. */
#define WHOLE_SHARE_PAGES (1LL << 44)

static __always_inline struct estate *estate_find(__u64 id)
{
    return id ? bpf_map_lookup_elem(&estates, &id) : NULL;
}

static __always_inline __s64 estate_share_of(const struct process *heir)
{
    return heir->lender ? WHOLE_SHARE_PAGES : heir->baseline;
}

/* Lets go of an estate. The last holder gets its pages, which are still charged. */
static __always_inline __s64 estate_drop(__u64 id)
{
    struct estate *estate = estate_find(id);

    if (!estate || __sync_fetch_and_add(&estate->holders, -1) != 1)
        return 0;

    __s64 pages = estate->pages;

    bpf_map_delete_elem(&estates, &id);
    return pages;
}

/* Cuts an estate down to what its heirs are sure to hold, and returns the rest, which is still charged. Some
 * heir holds at least the mean of their shares. The daemon's sampling finds any more than that. */
static __always_inline __s64 estate_trim(struct estate *estate, __u32 heirs)
{
    __s64 pages = READ_ONCE(estate->pages);
    __s64 shares = READ_ONCE(estate->shares);

    if (!pages || !heirs)
        return 0;

    __s64 mean = shares > 0 ? (__s64)((__u64)shares / heirs) : 0;
    __s64 kept = mean - MIN(mean, estate->foreign);

    if (kept >= pages || __sync_val_compare_and_swap(&estate->pages, pages, kept) != pages)
        return 0;
    return pages - kept;
}

/* The id of the process's own estate, which is made at the first need. Zero if the table is full. */
static __always_inline __u64 estate_open(struct process *owner)
{
    struct probe_state *shared = state_get();
    struct estate fresh = {.holders = 1, .foreign = owner->baseline};

    if (owner->estate || !shared)
        return owner->estate;

    __u64 id = __sync_fetch_and_add(&shared->estates, 1) + 1;

    if (bpf_map_update_elem(&estates, &id, &fresh, BPF_NOEXIST))
        return 0;
    if (__sync_val_compare_and_swap(&owner->estate, 0, id))
        bpf_map_delete_elem(&estates, &id);
    return owner->estate;
}

/* Makes a new child an heir. All that run in one address space hold the estate of its first process. */
static __always_inline void estate_join(struct process *child, struct process *parent)
{
    if (!child->lender && child->baseline < ESTATE_MIN_PAGES)
        return;

    __u64 id = child->lender && parent->lender ? parent->inherited : estate_open(parent);
    struct estate *estate = estate_find(id);

    if (!estate)
        return;
    __sync_fetch_and_add(&estate->holders, 1);
    __sync_fetch_and_add(&estate->shares, estate_share_of(child));
    child->inherited = id;
}

/* An heir has freed some of the pages that it had from its parent. */
static __always_inline void estate_shrink(struct process *heir, __s64 freed)
{
    struct estate *estate = estate_find(heir->inherited);

    if (!estate)
        return;
    __sync_fetch_and_add(&estate->shares, -freed);

    __s64 refund = estate_trim(estate, estate->holders);

    if (refund)
        budget_add(heir->job, METER_MEMORY, -refund);
}

/* The process ceases to be an heir. Returns the pages that no other heir holds, which are now its own. */
static __always_inline __s64 estate_quit(struct process *heir)
{
    __u64 id = __sync_lock_test_and_set(&heir->inherited, 0);
    struct estate *estate = estate_find(id);

    if (!estate)
        return 0;
    __sync_fetch_and_add(&estate->shares, -estate_share_of(heir));

    __s64 pages = estate_trim(estate, estate->holders - 1);

    pages += estate_drop(id);

    struct estate *own = pages ? estate_find(heir->estate) : NULL;

    if (own)
        own->foreign -= MIN(own->foreign, pages);
    return pages;
}

/* A sole heir makes the estate its own charge. */
static __always_inline void estate_claim(struct process *heir)
{
    struct estate *estate = estate_find(heir->inherited);

    if (!estate || estate->holders != 1)
        return;

    __s64 pages = estate_quit(heir);

    /* In this order, so that another thread's fault in between cannot charge the pages a second time. */
    __sync_fetch_and_add(&heir->charged, pages);
    heir->baseline -= MIN(heir->baseline, pages);
}

/* The owner leaves `held` pages behind. Returns how many of them no heir holds. */
static __always_inline __s64 estate_bequeath(struct process *owner, __s64 held)
{
    __u64 id = __sync_lock_test_and_set(&owner->estate, 0);
    struct estate *estate = estate_find(id);

    if (!estate)
        return held;
    __sync_lock_test_and_set(&estate->pages, held);
    estate->bequeathed = true;

    __s64 rest = estate_trim(estate, estate->holders - 1);

    return rest + estate_drop(id);
}
