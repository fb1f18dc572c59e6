/* Applies the `fence` rules to an exec, before the new program's first instruction. */
#pragma once

#define RULE_SCRATCH_SLOT RULE_SCRATCH_OF_EXEC

#include "fence_filter.h"
#include "fence_pod.h"
#include "process.h"

#define DAEMON_AWAY_SECONDS 5

/* A process that is in a session already stays there, unless that session only holds what a user runs. */
static __always_inline bool fence_may_leave(const struct process *process, const struct budget *session)
{
    const struct budget *job = budget_at(process->job);

    return job && session && session->session.fenced_as == FENCED_AS_USER && !session->session.is_lifted &&
           !process->surplus && !job->ending;
}

static __always_inline bool fence_is_own_uid(const struct rule_state *rules, __u32 uid)
{
    bool found = false;

    for (int i = 0; i < RULE_OWN_UIDS; i++)
        found |= rules->own_uids[i] == uid;
    return found;
}

/* Takes the current process, which has one thread, out of its fence. */
__noinline int fence_release(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct process *process = process_find(task);
    struct tag *tag = tag_of(task);
    __u32 tgid = task->tgid;

    if (!process || !tag)
        return 0;

    __u32 job = process->job;

    memory_leave(process);
    bpf_map_delete_elem(&processes, &tgid);
    budget_add(job, METER_PROCESSES, -1);
    if (tag->counted && tag_take_count(tag))
        budget_add(job, METER_THREADS, -1);
    tag->job = BUDGET_NONE;
    tag_delete(task);
    return budget_report_idle(job);
}

/* Only a daemon frees a session. So that a user can log in however long it is away, their logins then share
 * one. Returns the first job of that session, or BUDGET_NONE if this login needs a new one. */
static __always_inline __u32 fence_shared_login(const struct rule_state *rules, __u32 user_index)
{
    const struct budget *user = budget_at(user_index);
    __u32 index = user ? user->user.last_login : BUDGET_NONE;
    const struct budget *job = budget_at(index);
    const struct budget *session = job && job->kind == BUDGET_JOB ? budget_at(job->job.session) : NULL;

    if (!session || job->job.born < READ_ONCE(rules->checked_at) + DAEMON_AWAY_SECONDS * SECOND_NS)
        return BUDGET_NONE;
    /* The slot may have been used again, and a limit may have ended the job. */
    return session->session.user == user_index && session->session.fenced_as == FENCED_AS_USER &&
                   job->job.is_server && !job->ending
               ? index
               : BUDGET_NONE;
}

/* The job for a process that a rule by user takes, or BUDGET_NONE if a table is full. */
static __always_inline __u32 fence_begin_login(const struct rule_state *rules)
{
    __u32 user_index = fence_user_budget();
    struct budget *user = budget_at(user_index);
    __u32 index = fence_shared_login(rules, user_index);

    if (index == BUDGET_NONE)
        index = fence_begin_session(FENCED_AS_USER);
    if (user)
        user->user.last_login = index;
    return index;
}

/* Begins a session of this kind for the current process, or kills the process if the tables have no room. */
static __always_inline void fence_enrol(struct rule_state *rules, const struct rule_scratch *scratch,
                                        __u32 fenced_as)
{
    struct tag *tag = tag_create(bpf_get_current_task_btf());
    __u32 index = BUDGET_NONE;

    if (tag)
        index = fenced_as == FENCED_AS_USER ? fence_begin_login(rules) : fence_begin_session(fenced_as);

    const struct budget *first = budget_at(index);

    if (!tag || !first) {
        rules->refused_uid = scratch->session.uid;
        __sync_fetch_and_add(&rules->refused, 1);
        bpf_send_signal(SIGKILL);
        return;
    }
    tag->next_serial = first->serial;
    tag->next_job = index;
    process_enrol();
    job_formed(index);
}

/* The kind of new session that the rules give the current process, or 0. `kept_by` is the index of the user's
 * session that keeps it, or BUDGET_NONE. */
static __always_inline int fence_choose(const struct rule_state *rules, struct rule_scratch *scratch,
                                        struct linux_binprm *exec, __u32 kept_by)
{
    struct task_struct *task = bpf_get_current_task_btf();

    scratch->is_daemon = false;
    if (!fence_identify(address_of(task), kept_by))
        return 0;

    int fenced_as = fence_match_exec(address_of(exec));

    scratch->is_daemon = scratch->is_daemon && fence_is_own_uid(rules, scratch->session.uid);
    if (fenced_as || kept_by != BUDGET_NONE || !(scratch->sets & USERS_FENCED) || scratch->is_daemon)
        return fenced_as;
    bpf_probe_read_kernel_str(scratch->session.text, sizeof(task->comm), task->comm);
    return FENCED_AS_USER;
}

/* The process may be about to join a gate's session or a container's job instead. */
static __always_inline bool fence_must_leave_alone(struct task_struct *task)
{
    const struct tag *tag = tag_with_enrolment(task);

    return (tag && (tag->next_job || tag->doomed || tag->runtime.job)) || fence_must_spare(task);
}

/* Whether a rule by pod takes the current process. */
__noinline int fence_is_entry_point(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct rule_scratch *scratch = rule_scratch_get();

    if (!scratch || !fence_find_container(address_of(task)) || process_find(task))
        return false;
    fence_note_entry_point(task, scratch);
    return fence_takes_container(task, scratch) && !fence_must_leave_alone(task);
}

static __always_inline void fence_at_exec(struct task_struct *task, struct linux_binprm *exec)
{
    struct rule_state *rules = rule_state_get();
    __u32 needs = rules ? READ_ONCE(rules->needs) : 0;

    if (needs & RULES_BY_POD && fence_is_entry_point()) {
        const struct rule_scratch *of_pod = rule_scratch_get();

        if (of_pod)
            fence_enrol(rules, of_pod, FENCED_AS_SERVER);
        return;
    }

    bool may_match = needs & ~RULES_BY_POD && fence_may_match(rules, task, exec);

    if (!may_match && !(needs & RULES_BY_USER))
        return;

    struct rule_scratch *scratch = rule_scratch_get();
    struct process *process = process_find(task);
    const struct budget *job = process ? budget_at(process->job) : NULL;
    const struct budget *session = job ? budget_at(job->job.session) : NULL;

    if (!rules || !scratch || (process && !fence_may_leave(process, session)))
        return;

    bool is_kept = session && fence_keeps(session, task);

    if (is_kept && !may_match)
        return;

    int fenced_as = fence_choose(rules, scratch, exec, is_kept ? job->job.session : BUDGET_NONE);
    /* Under a rule that names root, systemd's helper is fenced before it execs the daemon. */
    bool leaves = process && (!is_kept || (scratch->is_daemon && job->job.is_server));

    if ((!fenced_as && !leaves) || fence_must_leave_alone(task))
        return;
    if (fenced_as)
        fence_enrol(rules, scratch, fenced_as);
    else
        fence_release();
}
