/* The jobs of containers, and the record of which job each belongs to. docs/internals/features.md describes
 * the whole path. */
#pragma once

#include "job.h"
#include "process.h"
#include "text.h"

/* Begins the job of a container, with a budget that it shares with its execs, or the job of one such exec. */
__noinline int container_begin(__u32 origin, __u32 role)
{
    __u32 index = job_begin(origin, role);
    struct budget *job = budget_at(index);

    if (!job)
        return BUDGET_NONE;
    if (role == ROLE_CONTAINER) {
        __u32 shared = budget_claim(budget_user_of(job));
        struct budget *container_budget = budget_at(shared);

        if (!container_budget) {
            job->job.role = ROLE_PLAIN;
            job_formed(index);
            return BUDGET_NONE;
        }
        __builtin_memset(container_budget->limits.max, 0xff, sizeof(container_budget->limits.max));
        container_budget->container.holders = 1;
        __sync_lock_test_and_set(&container_budget->kind, BUDGET_CONTAINER);
        job->job.container_budget = shared;
    }
    job->job.fork_pending = false;
    event_job(index, EVENT_JOB);
    return (int)index;
}

/* NULL once the job has been freed. */
static __always_inline struct budget *job_find(__u32 index, __u32 serial)
{
    struct budget *job = budget_at(index);

    return job && job->serial == serial ? job : NULL;
}

static __always_inline struct budget *container_owner_job(const struct container_owner *owner)
{
    struct budget *job = owner ? job_find(owner->job, owner->serial) : NULL;

    return job && job->job.role != ROLE_PLAIN ? job : NULL;
}

/* The budget that a container's job shares with its execs, or NULL. */
static __always_inline struct budget *container_budget_of(const struct budget *job)
{
    return job ? budget_at(job->job.container_budget) : NULL;
}

static __always_inline bool container_is_unstarted(const struct budget *job)
{
    const struct budget *container = container_budget_of(job);

    return container && container->container.unstarted;
}

static __always_inline void container_set_unstarted(const struct budget *job, bool unstarted)
{
    struct budget *container = container_budget_of(job);

    if (container)
        container->container.unstarted = unstarted;
}

static __always_inline struct container_owner *container_owner_find(const struct container_id *id)
{
    struct container_owner *owner = id ? bpf_map_lookup_elem(&deeds, id) : NULL;

    return container_owner_job(owner) ? owner : NULL;
}

static __always_inline bool container_owner_is_foreign(const struct container_id *id, __u32 uid)
{
    const struct container_owner *owner = container_owner_find(id);

    return owner && owner->engine_uid != uid;
}

/* Records that the id belongs to the job in `owner`. Returns whether it could. */
static __always_inline bool container_owner_store(struct text *text, const struct container_id *id,
                                                  const struct container_owner *owner)
{
    struct probe_state *shared = state_get();

    if (!shared || !id)
        return false;
    /* Raise the count first, so that no runtime can start unseen once the record exists. The daemon lowers it
     * when it frees the job. */
    __sync_fetch_and_add(&shared->container_owner_count, 1);
    if (bpf_map_update_elem(&deeds, id, owner, BPF_ANY)) {
        __sync_fetch_and_add(&shared->container_owner_count, -1);
        return false;
    }
    text->event.head = (struct probe_event){.kind = EVENT_CONTAINER_OWNED, .job = owner->job};
    bpf_probe_read_kernel(&text->event.id, sizeof(text->event.id), id);
    event_send(&text->event.head, sizeof(text->event.head) + sizeof(text->event.id), true);
    return true;
}

/* An exec in a container's budget can bring the container to its limit. So only the calls of the container's
 * user may share that budget, and neither another user nor a person who types a command. */
static __always_inline bool container_is_open_to(const struct budget *owner, const struct budget *exec)
{
    const struct budget *session = budget_at(exec->job.session);

    return owner->job.session == exec->job.session ||
           (session && session->session.fenced_as != FENCED_AS_USER &&
            session->session.user == budget_user_of(owner));
}

/* Puts an exec that has no process yet inside its container's budget. */
static __always_inline void container_join(struct budget *exec, const struct container_owner *container)
{
    struct budget *owner = container_owner_job(container);
    __u32 index = owner ? owner->job.container_budget : BUDGET_NONE;
    struct budget *container_budget = budget_at(index);

    if (!owner || !container_budget || !exec || exec->job.container_budget ||
        !container_is_open_to(owner, exec))
        return;

    __u32 holders = READ_ONCE(container_budget->container.holders);

    /* The daemon frees the budget when its last holder goes, so never raise the count from zero. */
    for (int try = 0; try < 4 && holders; try++) {
        __u32 seen = __sync_val_compare_and_swap(&container_budget->container.holders, holders, holders + 1);

        if (seen == holders) {
            exec->job.container_budget = index;
            return;
        }
        holders = seen;
    }
}

/* The key under which `container_marks` holds what is known of the first `length` digits of an id. */
static __always_inline struct mark_key *container_mark_key(struct text *text, enum mark_kind kind,
                                                           const void *digits, __u32 length)
{
    text->mark = (struct mark_key){.kind = kind};
    bpf_probe_read_kernel(&text->mark.id, length, digits);
    return &text->mark;
}
