/* Estates. The children that a process has forked are its holders until they exec or exit. When it leaves,
 * the pages that they still hold stay charged, or else "allocate, fork, exit" would be free. */
#pragma once

#include "budget.h"

#define INHERITED_MIN_PAGES 256 /* a smaller process leaves nothing worth a map entry */
/* The share of a holder that runs in the owner's address space. It lifts the mean above any real size. */
#define WHOLE_SHARE_PAGES (1LL << 44)

static __always_inline struct inherited_pages *inherited_find(__u64 id)
{
    return id ? bpf_map_lookup_elem(&estates, &id) : NULL;
}

static __always_inline __s64 inherited_share_of(const struct process *holder)
{
    return holder->vfork_parent ? WHOLE_SHARE_PAGES : holder->baseline;
}

/* Lets go of an record of inherited pages. The last holder gets its pages, which are still charged. */
static __always_inline __s64 inherited_drop(__u64 id)
{
    struct inherited_pages *passed_on = inherited_find(id);

    if (!passed_on || __sync_fetch_and_add(&passed_on->holders, -1) != 1)
        return 0;

    __s64 pages = passed_on->pages;

    bpf_map_delete_elem(&estates, &id);
    return pages;
}

/* Cuts an record of inherited pages down to what its holders are sure to hold, and returns the rest, which is
 * still charged. Some holder holds at least the mean of their shares. The daemon's sampling finds any more
 * than that. */
static __always_inline __s64 inherited_trim(struct inherited_pages *passed_on, __u32 holders)
{
    __s64 pages = READ_ONCE(passed_on->pages);
    __s64 shares = READ_ONCE(passed_on->shares);

    if (!pages || !holders)
        return 0;

    __s64 mean = shares > 0 ? (__s64)((__u64)shares / holders) : 0;
    __s64 kept = mean - MIN(mean, passed_on->foreign);

    if (kept >= pages || __sync_val_compare_and_swap(&passed_on->pages, pages, kept) != pages)
        return 0;
    return pages - kept;
}

/* The id of the process's own record of inherited pages, which is made at the first need. Zero if the table
 * is full. */
static __always_inline __u64 inherited_open(struct process *owner)
{
    struct probe_state *shared = state_get();
    struct inherited_pages fresh = {.holders = 1, .foreign = owner->baseline};

    if (owner->passed_on || !shared)
        return owner->passed_on;

    __u64 id = __sync_fetch_and_add(&shared->inherited_serials, 1) + 1;

    if (bpf_map_update_elem(&estates, &id, &fresh, BPF_NOEXIST))
        return 0;
    if (__sync_val_compare_and_swap(&owner->passed_on, 0, id))
        bpf_map_delete_elem(&estates, &id);
    return owner->passed_on;
}

/* Makes a new child a holder. All that run in one address space hold the record of inherited pages of its
 * first process. */
static __always_inline void inherited_join(struct process *child, struct process *parent)
{
    if (!child->vfork_parent && child->baseline < INHERITED_MIN_PAGES)
        return;

    __u64 id = child->vfork_parent && parent->vfork_parent ? parent->inherited : inherited_open(parent);
    struct inherited_pages *passed_on = inherited_find(id);

    if (!passed_on)
        return;
    __sync_fetch_and_add(&passed_on->holders, 1);
    __sync_fetch_and_add(&passed_on->shares, inherited_share_of(child));
    child->inherited = id;
}

/* A holder has freed some of the pages that it had from its parent. */
static __always_inline void inherited_shrink(struct process *holder, __s64 freed)
{
    struct inherited_pages *passed_on = inherited_find(holder->inherited);

    if (!passed_on)
        return;
    __sync_fetch_and_add(&passed_on->shares, -freed);

    __s64 refund = inherited_trim(passed_on, passed_on->holders);

    if (refund)
        budget_add(holder->job, METER_MEMORY, -refund);
}

/* The process ceases to be a holder. Returns the pages that no other holder holds, which are now its own. */
static __always_inline __s64 inherited_quit(struct process *holder)
{
    __u64 id = __sync_lock_test_and_set(&holder->inherited, 0);
    struct inherited_pages *passed_on = inherited_find(id);

    if (!passed_on)
        return 0;
    __sync_fetch_and_add(&passed_on->shares, -inherited_share_of(holder));

    __s64 pages = inherited_trim(passed_on, passed_on->holders - 1);

    pages += inherited_drop(id);

    struct inherited_pages *own = pages ? inherited_find(holder->passed_on) : NULL;

    if (own)
        own->foreign -= MIN(own->foreign, pages);
    return pages;
}

/* A sole holder makes the record of inherited pages its own charge. */
static __always_inline void inherited_claim(struct process *holder)
{
    struct inherited_pages *passed_on = inherited_find(holder->inherited);

    if (!passed_on || passed_on->holders != 1)
        return;

    __s64 pages = inherited_quit(holder);

    /* In this order, so that another thread's fault in between cannot charge the pages a second time. */
    __sync_fetch_and_add(&holder->charged, pages);
    holder->baseline -= MIN(holder->baseline, pages);
}

/* The owner leaves `held` pages behind. Returns how many of them no holder holds. */
static __always_inline __s64 inherited_hand_down(struct process *owner, __s64 held)
{
    __u64 id = __sync_lock_test_and_set(&owner->passed_on, 0);
    struct inherited_pages *passed_on = inherited_find(id);

    if (!passed_on)
        return held;
    __sync_lock_test_and_set(&passed_on->pages, held);
    passed_on->owner_left = true;

    __s64 rest = inherited_trim(passed_on, passed_on->holders - 1);

    return rest + inherited_drop(id);
}
