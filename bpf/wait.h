/* Stopping a process that takes room which is kept for an older call. wait_rules.h has the rules. */
#pragma once

#include "runtime.h"

/* Until it execs, a child that is this small may be one that its server is blocked on. */
#define WAIT_STARTING_PAGES 1024

static __always_inline struct wait_state *wait_state_if_active(void)
{
    __u32 zero = 0;
    struct wait_state *state = bpf_map_lookup_elem(&wait_states, &zero);

    return state && READ_ONCE(state->active_until) && bpf_ktime_get_ns() < state->active_until ? state : NULL;
}

static __always_inline const struct wait_rule *wait_rule_of(__u32 index, const struct budget *budget)
{
    const struct wait_rule *rule = bpf_map_lookup_elem(&wait_rules, &index);

    return rule && rule->serial == budget->serial ? rule : NULL;
}

static __always_inline __s64 wait_use_of(struct budget *budget, __u32 meter)
{
    return budget ? budget_use(budget, meter == WAIT_MEMORY ? METER_MEMORY : METER_PROCESSES) : 0;
}

/* The enum wait_action that the rule of the budget at `index` has for the call whose budget is at `own`. */
__noinline int wait_action_at_level(__u32 index, __u32 own, __u32 meter, bool can_freeze)
{
    struct budget *budget = budget_at(index);
    const struct wait_rule *rule = budget ? wait_rule_of(index, budget) : NULL;

    if (!rule)
        return WAIT_GO_ON;

    struct wait_use use = {
        .total = wait_use_of(budget, meter),
        .first = wait_use_of(budget_at(rule->first), meter),
        .own = wait_use_of(budget_at(own), meter),
        .is_first = rule->first == own,
        .can_freeze = can_freeze,
    };

    return (int)wait_action_at(
        meter == WAIT_MEMORY ? &rule->bounds[WAIT_MEMORY] : &rule->bounds[WAIT_PROCESSES], &use);
}

/* The budget that stands for a job's call: the call's, or the job's own while its call is not known.
 * BUDGET_NONE for a job that is never paused, because it is no call's. */
static __always_inline __u32 wait_budget_of(__u32 index)
{
    struct budget *job = budget_at(index);
    const struct budget *parent = job ? budget_at(budget_parent(job)) : NULL;

    if (!parent || job->job.is_server || job->job.helper)
        return BUDGET_NONE;
    if (parent->kind == BUDGET_CALL)
        return budget_parent(job);
    return parent->kind == BUDGET_SHARED || job->job.part ? index : BUDGET_NONE;
}

/* The strictest enum wait_action that any level above the job has for it. */
__noinline int wait_action_of(__u32 job, __u32 meter)
{
    __u32 own = wait_budget_of(job);
    struct budget *budget = budget_at(own);
    const struct wait_rule *rule = budget ? wait_rule_of(own, budget) : NULL;
    bool can_freeze = rule && rule->can_freeze;
    struct budget *last_skipped = rule && rule->exempt_through ? budget_at(rule->exempt_through) : budget;
    __u32 index = last_skipped ? budget_parent(last_skipped) : BUDGET_NONE;
    int actions = wait_action_at_level(own, own, meter, can_freeze);

    FOR_EACH_LEVEL(budget, index)
    {
        actions |= wait_action_at_level(index, own, meter, can_freeze);
        index = budget_parent(budget);
    }
    return actions & WAIT_STOP ?: actions & WAIT_FREEZE;
}

/* A runtime holds locks that other calls' containers need. */
static __always_inline bool wait_spares(const struct process *process, const struct task_struct *task)
{
    __u64 name = *(__u64 *)task->group_leader->comm;

    return process->monitor || is_runtime_name(name) ||
           (name & TEXT_MASK("podman\0")) == TEXT_WORD("podman\0") ||
           (process->root && !process->execed && process->charged < WAIT_STARTING_PAGES);
}

/* Tells the daemon that the current process has no room, and stops it if `action` says so. The entry is made
 * before the signal is sent, so that no process is ever stopped without one. */
__noinline int wait_report(__u32 action, __u32 meter)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct wait_state *state = wait_state_if_active();
    const struct process *process = process_find(task);
    const struct budget *job = process ? budget_at(process->job) : NULL;

    if (!state || !job || wait_spares(process, task))
        return 0;

    struct wait_stop_key key = {process->start_time, task->tgid, READ_ONCE(state->round), action, meter};
    struct wait_stop stop = {task->group_leader->start_boottime, process->pid, process->job, job->serial,
                             false};
    struct probe_event event = {.kind = EVENT_WAIT, .job = process->job};

    if (bpf_map_update_elem(&wait_stops, &key, &stop, BPF_NOEXIST))
        return 0;
    /* Whoever ends `active_until` reads the entries afterwards, and may have missed this one. */
    if (!wait_state_if_active() || (action == WAIT_STOP && bpf_send_signal(SIGSTOP)))
        return (int)bpf_map_delete_elem(&wait_stops, &key);

    struct wait_stop *made = bpf_map_lookup_elem(&wait_stops, &key);

    if (made)
        made->is_sent = true;
    event_send(&event, sizeof(event), true);
    return 0;
}

/* The current process, which is in this job, has taken more of a meter. */
__noinline int wait_after_growth(__u32 job, __u32 meter)
{
    int action = wait_state_if_active() ? wait_action_of(job, meter) : WAIT_GO_ON;

    return action == WAIT_GO_ON ? 0 : wait_report(action, meter);
}
