/* Whose process a `fence` rule is looking at, and the session that the probe begins for it. The exec's hook
 * and the walk over running processes share this. Each defines RULE_SCRATCH_SLOT first, because one may
 * preempt the other. */
#pragma once

#include "job.h"
#include "task.h"

#define GROUPS_PER_STEP 64
#define MOST_GROUPS 4096

static __always_inline struct rule_state *rule_state_get(void)
{
    __u32 zero = 0;

    return bpf_map_lookup_elem(&rule_states, &zero);
}

static __always_inline struct rule_scratch *rule_scratch_get(void)
{
    __u32 slot = RULE_SCRATCH_SLOT;

    return bpf_map_lookup_elem(&scratch_rules, &slot);
}

/* The budget of the session that a job is in. */
static __always_inline struct budget *fence_session_of(__u32 index)
{
    struct budget *job = budget_at(index);

    return job ? budget_at(job->job.session) : NULL;
}

/* Adds what the rules say of a user or a group. Returns whether they name it. */
__noinline int fence_add_id(__u32 id, bool is_group)
{
    struct rule_scratch *scratch = rule_scratch_get();

    if (!scratch)
        return false;

    struct rule_user_key key = {id, is_group, scratch->key.generation, 0};
    const struct rule_user *named = bpf_map_lookup_elem(&rule_users, &key);
    __u64 count = scratch->session.group_count;

    if (!named)
        return false;
    scratch->override = MIN(scratch->override, named->override);
    /* A group that root is in does not name root. */
    if (!is_group || scratch->session.uid)
        scratch->sets |= named->sets;
    if (is_group && named->sets && count < RULE_SESSION_GROUPS) {
        scratch->session.groups[count] = id;
        scratch->session.group_count = count + 1;
    }
    return true;
}

__noinline int fence_add_groups(__u64 address, __u32 count)
{
    for (__u32 i = 0; i < GROUPS_PER_STEP && i < count; i++) {
        __u32 gid = 0;

        bpf_probe_read_kernel(&gid, sizeof(gid), (__u32 *)address + i); // NOLINT(*-int-to-ptr)
        fence_add_id(gid, true);
    }
    return 0;
}

/* The ordinary user who has made the user namespace of these credentials, or 0. All its ids are that user's.
 */
static __always_inline __u32 fence_namespace_owner(const struct cred *cred)
{
    struct user_namespace *space = BPF_CORE_READ(cred, user_ns);
    __u32 owner = 0;

    for (int depth = 0; depth <= MAX_PID_NAMESPACE_DEPTH && BPF_CORE_READ(space, level); depth++) {
        owner = BPF_CORE_READ(space, owner.val) ?: owner;
        space = BPF_CORE_READ(space, parent);
    }
    return owner;
}

static __always_inline __u32 fence_real_uid(struct task_struct *task)
{
    return task->group_leader->real_cred->uid.val;
}

/* Whether a session that a rule by user has made holds on to this task. What a user runs through sudo is
 * still theirs, but a login that root's sshd starts is not root's. */
static __always_inline bool fence_keeps(const struct budget *session, struct task_struct *task)
{
    const struct budget *user = budget_at(session->session.user);

    return !user || user->user.uid || !fence_real_uid(task);
}

static __always_inline bool fence_shares_daemons_pids(struct task_struct *task)
{
    struct probe_state *shared = state_get();
    const struct pid_namespace *own = task_pid_namespace(task);

    return shared && BPF_CORE_READ(own, ns.inum) == shared->pid_namespace;
}

/* Fills in the scratch space with the task's user, and the sets that it is in. `session_index` is that of the
 * session of a rule by user that keeps the task, or BUDGET_NONE. Returns whether any rule can apply. */
__noinline int fence_identify(__u64 task_address, __u32 session_index)
{
    struct task_struct *task = (struct task_struct *)task_address; // NOLINT(*-int-to-ptr)
    const struct cred *cred = BPF_CORE_READ(task, group_leader, real_cred);
    __u32 owner = fence_namespace_owner(cred);
    const struct rule_state *rules = rule_state_get();
    struct rule_scratch *scratch = rule_scratch_get();
    const struct budget *session = budget_at(session_index);
    const struct budget *user = session ? budget_at(session->session.user) : NULL;

    if (!rules || !scratch)
        return false;
    scratch->session.generation = READ_ONCE(rules->generation);
    scratch->key.generation = scratch->session.generation & 1;
    scratch->needs = READ_ONCE(rules->needs);
    scratch->session.uid = user ? user->user.uid : owner ?: BPF_CORE_READ(cred, uid.val);
    scratch->session.group_count = 0;
    scratch->is_pod = false;
    scratch->sets = scratch->session.uid ? USERS_BUT_ROOT : 0;
    scratch->override = RULE_NO_OVERRIDE;
    if (scratch->needs & RULES_NEED_UID)
        fence_add_id(scratch->session.uid, false);
    if (scratch->needs & RULES_NEED_GROUPS) {
        struct group_info *groups = BPF_CORE_READ(cred, group_info);
        __u64 first = (__u64)__builtin_preserve_access_index(&groups->gid[0]);
        __u32 count = BPF_CORE_READ(groups, ngroups);
        const struct rule_session *login = user ? bpf_map_lookup_elem(&rule_sessions, &session_index) : NULL;

        if (login)
            fence_add_groups(address_of(login->groups), login->group_count);
        fence_add_id(BPF_CORE_READ(cred, gid.val), true);
        for (__u32 done = 0; done < MOST_GROUPS && done < count; done += GROUPS_PER_STEP)
            fence_add_groups(first + done * sizeof(__u32), count - done);
    }
    /* A container that root has started may use the same uid for something else. */
    if (user)
        scratch->sets |= USERS_FENCED;
    else if (scratch->sets & USERS_FENCED && !owner && !fence_shares_daemons_pids(task))
        scratch->sets &= ~USERS_FENCED;
    return scratch->sets != 0;
}

/* Whether the task is one that no rule may take: pid 1, a helper of the kernel, or one that the daemon cannot
 * see and so could not kill. */
static __always_inline bool fence_must_spare(struct task_struct *task)
{
    return process_visible_pid(address_of(task)) <= 1 || task->real_parent->flags & PF_KTHREAD;
}

/* Frees a slot that nothing has come to know of. */
static __always_inline void fence_give_back(struct budget *budget)
{
    budget_init_parent(budget, BUDGET_NONE);
    budget->limits = (struct budget_limits){0};
    __builtin_memset(&budget->user, 0, sizeof(budget->user));
    budget->kind = BUDGET_FREE;
    __sync_lock_test_and_set(&budget->serial, 0);
}

static __always_inline __u32 fence_limits_index(const struct rule_scratch *scratch)
{
    return scratch->key.generation * RULE_LIMITS_COUNT + scratch->override;
}

static __always_inline const struct rule_limits *fence_limits(const struct rule_scratch *scratch)
{
    __u32 index = fence_limits_index(scratch);

    return bpf_map_lookup_elem(&rule_limits, &index);
}

/* The budget of the user in the scratch space, which is made if need be. BUDGET_NONE if a table is full. */
__noinline int fence_user_budget(void)
{
    struct rule_scratch *scratch = rule_scratch_get();
    const struct rule_limits *limits = scratch ? fence_limits(scratch) : NULL;

    if (!limits)
        return BUDGET_NONE;

    __u32 uid = scratch->session.uid;
    const __u32 *found = bpf_map_lookup_elem(&users, &uid);

    if (found)
        return (int)*found;

    __u32 index = budget_claim(BUDGET_NONE);
    struct budget *user = budget_at(index);

    if (!user)
        return BUDGET_NONE;
    budget_init_parent(user, BUDGET_HOST);
    user->limits = limits->user;
    disk_limit_by_rule(index, fence_limits_index(scratch), true);
    user->user.uid = uid;
    user->user.override = scratch->override == RULE_NO_OVERRIDE ? -1 : (__s32)scratch->override;
    user->user.ceiling_checksum = limits->ceiling_checksum;
    __sync_lock_test_and_set(&user->kind, BUDGET_USER);
    if (!bpf_map_update_elem(&users, &uid, &index, BPF_NOEXIST))
        return (int)index;
    /* Another exec or the daemon has made it at the same moment, or the map is full. */
    fence_give_back(user);
    found = bpf_map_lookup_elem(&users, &uid);
    return found ? (int)*found : BUDGET_NONE;
}

static __always_inline void fence_prepare_session(struct budget *session, __u32 index, __u32 fenced_as,
                                                  const struct rule_limits *limits)
{
    if (fenced_as == FENCED_AS_USER) {
        __builtin_memset(session->limits.max, 0xff, sizeof(session->limits.max));
        session->session.job_limits = session->limits;
    } else {
        session->limits = limits->session;
        session->session.job_limits = limits->call;
    }
    session->session.new_job_target = word_make(0, index);
    session->session.starting = fenced_as == FENCED_AS_SERVER;
    session->session.traits = fenced_as == FENCED_AS_AGENT ? SESSION_IS_AGENT : 0;
    session->session.fenced_as = fenced_as;
}

/* Begins a session for the process in the scratch space. Returns the job for that process, or BUDGET_NONE if
 * a table is full. The caller puts the process into the job, and then calls job_formed(). */
__noinline int fence_begin_session(__u32 fenced_as)
{
    struct rule_scratch *scratch = rule_scratch_get();
    const struct rule_limits *limits = scratch ? fence_limits(scratch) : NULL;
    __u32 user = limits ? fence_user_budget() : BUDGET_NONE;
    __u32 session_index = user == BUDGET_NONE ? BUDGET_NONE : budget_claim(user);
    struct budget *session = budget_at(session_index);

    if (!limits || !session)
        return BUDGET_NONE;

    __u32 index = budget_claim(user);
    struct budget *job = budget_at(index);

    if (!job) {
        fence_give_back(session);
        return BUDGET_NONE;
    }
    /* If this fails, the daemon cannot tell that a rule covers the session, and fences its processes anew. */
    scratch->session.serial = session->serial;
    bpf_map_update_elem(&rule_sessions, &session_index, &scratch->session, BPF_ANY);

    budget_init_parent(session, user);
    session->session.user = user;
    fence_prepare_session(session, session_index, fenced_as, limits);
    if (scratch->is_pod)
        session->session.traits = SESSION_IS_POD;
    if (fenced_as != FENCED_AS_USER)
        disk_limit_by_rule(session_index, fence_limits_index(scratch), false);
    __sync_lock_test_and_set(&session->kind, BUDGET_SESSION);

    budget_init_parent(job, session_index);
    __builtin_memset(job->limits.max, 0xff, sizeof(job->limits.max));
    job->job.born = bpf_ktime_get_ns();
    job->job.session = session_index;
    job->job.is_server = job->job.fork_pending = job->job.seen = job->job.decided = true;
    job_publish(job);
    return (int)index;
}
