/* Applies the `fence` rules to the processes that already run (the program `take`), and releases those of the
 * sessions that no rule covers any more (`lift`). The daemon repeats a pass until it changes nothing. */
#define RULE_SCRATCH_SLOT RULE_SCRATCH_OF_WALK

#include "fence_pod.h"
#include "walk.h"

/* How long the limits of a job that was already running are put off, while the daemon finds out what it is.
 */
#define FOUND_DEFERRAL_NS (10 * SECOND_NS)

#define MOST_WAITS 64

char walk_license[] SEC("license") = "Dual MIT/GPL";

/* The probe cannot read another task's arguments, so the daemon matches the programs, through /proc. */
MAP(candidates, BPF_MAP_TYPE_TASK_STORAGE, int, struct rule_candidate, BPF_F_NO_PREALLOC);

/* The session of a fenced process, if a rule has made it and still covers it. */
static __always_inline struct budget *covered_session(const struct process *process)
{
    struct budget *session = process && !process->surplus ? fence_session_of(process->job) : NULL;

    return session && session->session.fenced_as && !session->session.is_lifted ? session : NULL;
}

/* A service of root's may act for a user for a while, or fork a process for them as sshd does. That process
 * is the service's until it execs. */
static __always_inline bool is_part_of_service(struct task_struct *task)
{
    struct task_struct *leader = task->group_leader;
    struct task_struct *parent = task->real_parent;

    if (!fence_real_uid(task) || fence_real_uid(parent))
        return false;
    return !leader->real_cred->suid.val ||
           (leader->flags & PF_FORKNOEXEC &&
            BPF_CORE_READ(task, mm, exe_file) == BPF_CORE_READ(parent, mm, exe_file));
}

static __always_inline bool is_in_selected_pod(struct task_struct *task)
{
    const struct rule_state *rules = rule_state_get();

    /* A process that has not exec'd is still the runtime's. If it becomes the entry point, its exec takes it.
     */
    return rules && READ_ONCE(rules->needs) & RULES_BY_POD && !(task->group_leader->flags & PF_FORKNOEXEC) &&
           fence_find_container(address_of(task));
}

/* This pass comes before `take`, which could not tell an entry point from an exec until it has seen both. */
SEC("iter/task")
int find_entry_points(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    const struct rule_scratch *scratch = rule_scratch_get();

    if (task && scratch && !(task->flags & PF_EXITING) && is_in_selected_pod(task))
        fence_note_entry_point(task, scratch);
    return 0;
}

/* What the rules make of a process by itself. `kept_by` is as for fence_identify(). */
static __always_inline enum fenced_as decide(const struct walk *walk, struct task_struct *task, __u32 kept_by)
{
    const struct rule_candidate *candidate = bpf_task_storage_get(&candidates, task->group_leader, NULL, 0);
    struct rule_scratch *scratch = rule_scratch_get();

    if (scratch && is_in_selected_pod(task) && fence_takes_container(task, scratch))
        return FENCED_AS_SERVER;
    if (!scratch || fence_must_spare(task) || is_part_of_service(task) ||
        process_visible_pid(address_of(task)) == (int)walk->daemon ||
        process_visible_pid(address_of(task->real_parent)) == (int)walk->daemon ||
        !fence_identify(address_of(task), kept_by))
        return FENCED_BY_GATE;
    for (__u32 i = 0; candidate && i < RULE_CANDIDATE_MATCHES && i < candidate->count; i++) {
        const struct rule_match *match = &candidate->matches[i];

        if (match->program.sets & scratch->sets) {
            bpf_probe_read_kernel_str(scratch->session.text, RULE_TEXT_SIZE, match->text);
            return rule_decide(&match->program, scratch->sets);
        }
    }
    bpf_probe_read_kernel_str(scratch->session.text, sizeof(task->comm), task->group_leader->comm);
    return rule_decide(NULL, scratch->sets);
}

/* Leaves a process for a later pass. One that is stuck must not keep the walk going, so in the end the daemon
 * is asked for a later walk instead. */
static __always_inline void wait_for_exec(struct walk *walk)
{
    if (walk->waits++ < MOST_WAITS)
        walk->again = true;
    else
        walk->postponed = true;
}

static __always_inline __u32 job_below(const struct process *parent)
{
    const struct budget *own = budget_at(parent->job);

    if (!own || !own->job.is_server)
        return parent->job;

    __u32 index = job_begin(parent->job, ROLE_PLAIN);
    struct budget *job = budget_at(index);

    if (job)
        job->job.limits_deferred_until = bpf_ktime_get_ns() + FOUND_DEFERRAL_NS;
    return index;
}

/* A process that the daemon has taken out of its job must not join its parent's again. */
static __always_inline bool was_released(struct task_struct *task)
{
    __u32 tgid = task->tgid;
    const __u64 *start_time = bpf_map_lookup_elem(&released, &tgid);

    return start_time && *start_time == task->group_leader->start_time;
}

/* Returns the process's record, or NULL if it stays outside every fence for now. */
static __always_inline struct process *take_process(struct walk *walk, struct task_struct *task)
{
    struct task_struct *above = task->real_parent;
    struct process *parent = process_find(above);
    const struct budget *session = was_released(task) ? NULL : covered_session(parent);
    bool is_users = session && session->session.fenced_as == FENCED_AS_USER;
    const struct budget *parents_job =
        session && (!is_users || fence_keeps(session, task)) ? budget_at(parent->job) : NULL;
    struct tag *tag = tag_of(task->group_leader);
    enum fenced_as fenced_as = FENCED_BY_GATE;

    if ((tag && (tag->next_job || tag->doomed || tag->runtime.job)) ||
        process_visible_pid(address_of(task)) == (int)walk->daemon)
        return NULL;
    /* A parent goes first, so that its children join its session. */
    if (!parent && !(above->flags & PF_EXITING) && !walk->unplaced && !walk->postponed &&
        decide(walk, above, BUDGET_NONE)) {
        walk->again = true;
        return NULL;
    }
    if (!parents_job || is_users)
        fenced_as = decide(walk, task, parents_job ? parents_job->job.session : BUDGET_NONE);
    if (!fenced_as && !parents_job)
        return NULL;
    /* The exec's own hook may be about to begin a session for it. */
    if (BPF_CORE_READ_BITFIELD_PROBED(task, in_execve)) {
        wait_for_exec(walk);
        return NULL;
    }

    bool joins = parents_job && (!fenced_as || fenced_as == FENCED_AS_USER);
    __u32 job = joins ? job_below(parent) : fence_begin_session(fenced_as);

    tag = job == BUDGET_NONE ? NULL : tag_create(task->group_leader);
    if (tag && walk_record(task, joins ? parent : NULL, job)) {
        tag->job = job;
        walk->again = true;
    } else {
        walk->unplaced = true;
    }
    job_formed(job);
    return process_find(task);
}

SEC("iter/task")
int take(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct walk *walk = walk_get();

    if (!task || !walk || task->flags & (PF_EXITING | PF_IO_WORKER | PF_KTHREAD))
        return 0;

    struct process *process = process_find(task);

    /* The task is still being forked, perhaps by a parent that was fenced too late for the fork's hook. */
    if (task->__state & TASK_NEW) {
        if (!tag_if_visible(task) && covered_session(process ?: process_find(task->real_parent)))
            walk->again = true;
        return 0;
    }
    process = process ?: take_process(walk, task);
    if (process && covered_session(process) && !walk_count_thread(walk, task, process->job))
        walk->unplaced = true;
    return 0;
}

/* What is being killed stays fenced until it is dead. */
static __always_inline bool is_to_release(__u32 index)
{
    struct budget *job = budget_at(index);
    const struct budget *above = job ? budget_at(budget_parent(job)) : NULL;
    const struct budget *session = fence_session_of(index);

    return above && session && session->session.is_lifted && !job->ending && !above->ending;
}

/* Refunds no process or thread: the daemon clears the jobs' counts afterwards. */
SEC("iter/task")
int lift(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct walk *walk = walk_get();

    if (!task || !walk)
        return 0;

    struct process *process = process_find(task);

    if (process && process->surplus)
        return 0;
    if (process && is_to_release(process->job))
        walk_forget_process(walk, task, process);
    if (is_to_release(tag_job(task))) {
        tag_delete(task);
        walk->again = true;
    }
    return 0;
}
