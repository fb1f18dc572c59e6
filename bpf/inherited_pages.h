/* Pages that a child inherits at a fork. A process (the owner) and the children that it has forked share one
 * inherited_pages record, until each of them execs or exits. When the owner leaves, the pages that the
 * children still hold stay charged to the job. Otherwise "allocate, fork, exit" would make memory free. */
#pragma once

#include "budget.h"

#define INHERITED_MIN_PAGES 256 /* a smaller process leaves nothing worth a map entry */
/* The share of a child that runs in the owner's address space. It lifts the mean above any real size. */
#define WHOLE_SHARE_PAGES (1LL << 44)

static __always_inline struct inherited_pages *inherited_find(__u64 id)
{
    return id ? bpf_map_lookup_elem(&estates, &id) : NULL;
}

static __always_inline __s64 inherited_share_of(const struct process *child)
{
    return child->vfork_parent ? WHOLE_SHARE_PAGES : child->baseline;
}

/* Drops one reference to a record. The last holder gets its pages, which are still charged. */
static __always_inline __s64 inherited_drop(__u64 id)
{
    struct inherited_pages *record = inherited_find(id);

    if (!record || __sync_fetch_and_add(&record->holders, -1) != 1)
        return 0;

    __s64 pages = record->pages;

    bpf_map_delete_elem(&estates, &id);
    return pages;
}

/* Cuts a record down to the pages that the children are sure to hold, and returns the rest, which is still
 * charged. At least one child holds the mean of their shares. The daemon's sampling finds any more than
 * that. */
static __always_inline __s64 inherited_trim(struct inherited_pages *record, __u32 children)
{
    __s64 pages = READ_ONCE(record->pages);
    __s64 shares = READ_ONCE(record->shares);

    if (!pages || !children)
        return 0;

    __s64 mean = shares > 0 ? (__s64)((__u64)shares / children) : 0;
    __s64 kept = mean - MIN(mean, record->foreign);

    if (kept >= pages || __sync_val_compare_and_swap(&record->pages, pages, kept) != pages)
        return 0;
    return pages - kept;
}

/* The id of the record that the process owns, which is created on first use. Zero if the table is full. */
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

/* Adds a new child to its parent's record. All processes that run in one address space use the record of the
 * first of them. */
static __always_inline void inherited_join(struct process *child, struct process *parent)
{
    if (!child->vfork_parent && child->baseline < INHERITED_MIN_PAGES)
        return;

    __u64 id = child->vfork_parent && parent->vfork_parent ? parent->inherited : inherited_open(parent);
    struct inherited_pages *record = inherited_find(id);

    if (!record)
        return;
    __sync_fetch_and_add(&record->holders, 1);
    __sync_fetch_and_add(&record->shares, inherited_share_of(child));
    child->inherited = id;
}

/* A child has freed some of the pages that it inherited. */
static __always_inline void inherited_shrink(struct process *child, __s64 freed)
{
    struct inherited_pages *record = inherited_find(child->inherited);

    if (!record)
        return;
    __sync_fetch_and_add(&record->shares, -freed);

    __s64 refund = inherited_trim(record, record->holders);

    if (refund)
        budget_add(child->job, METER_MEMORY, -refund);
}

/* Takes a child out of its parent's record. Returns the pages that no other child holds, which are now this
 * child's own. */
static __always_inline __s64 inherited_leave(struct process *child)
{
    __u64 id = __sync_lock_test_and_set(&child->inherited, 0);
    struct inherited_pages *record = inherited_find(id);

    if (!record)
        return 0;
    __sync_fetch_and_add(&record->shares, -inherited_share_of(child));

    __s64 pages = inherited_trim(record, record->holders - 1);

    pages += inherited_drop(id);

    struct inherited_pages *own = pages ? inherited_find(child->passed_on) : NULL;

    if (own)
        own->foreign -= MIN(own->foreign, pages);
    return pages;
}

/* If the child is the only holder that is left, the record's pages become part of its own charge. */
static __always_inline void inherited_claim(struct process *child)
{
    struct inherited_pages *record = inherited_find(child->inherited);

    if (!record || record->holders != 1)
        return;

    __s64 pages = inherited_leave(child);

    /* In this order, so that another thread's fault in between cannot charge the pages a second time. */
    __sync_fetch_and_add(&child->charged, pages);
    child->baseline -= MIN(child->baseline, pages);
}

/* The owner execs or exits, and leaves `held` pages behind. Returns how many of them no child holds. */
static __always_inline __s64 inherited_hand_down(struct process *owner, __s64 held)
{
    __u64 id = __sync_lock_test_and_set(&owner->passed_on, 0);
    struct inherited_pages *record = inherited_find(id);

    if (!record)
        return held;
    __sync_lock_test_and_set(&record->pages, held);
    record->owner_left = true;

    __s64 rest = inherited_trim(record, record->holders - 1);

    return rest + inherited_drop(id);
}
