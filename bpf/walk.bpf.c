/* Fences a process that is already running, with its descendants (the program `seize`), and lets them go
 * again (`release`). The daemon repeats a pass until it changes nothing. A parent is fenced before its
 * children, so either the probe sees a fork, or the next pass finds the child. */
#include "attach.h"
#include "job.h"
#include "process.h"

#define PF_FORKNOEXEC 0x40

char walk_license[] SEC("license") = "Dual MIT/GPL";

MAP(walks, BPF_MAP_TYPE_ARRAY, __u32, struct walk, 0);

static __always_inline struct walk *walk_get(void)
{
    __u32 zero = 0;

    return bpf_map_lookup_elem(&walks, &zero);
}

static __always_inline bool walk_covers(const struct walk *walk, __u32 index)
{
    struct budget *job = budget_at(index);

    return job && job->job.session == walk->session;
}

/* Makes a job for a child of the server and its descendants. The job has no limits until the daemon has seen
 * all of it, and knows that it is not a helper. */
static __always_inline __u32 subtree_begin(struct walk *walk)
{
    __u32 index = job_begin(walk->server, ROLE_PLAIN);
    struct budget *job = budget_at(index);

    if (!job) {
        walk->full = true;
        return BUDGET_NONE;
    }
    __builtin_memset(job->limits.max, 0xff, sizeof(job->limits.max));
    job->job.preexisting = true;
    return index;
}

/* Not inlined, to keep the record off the stack of the calls that follow. */
static __noinline bool attach_record(struct task_struct *task, struct process *parent, __u32 job)
{
    struct process process = {.root = !parent || parent->job != job, .execed = true};
    struct mm_struct *mm = task->mm;
    __s64 private = memory_private(mm);
    __u32 tgid = task->tgid;

    process_describe(&process, task, job);
    process.ppid = process_visible_pid(address_of(task->real_parent));
    /* The process has not exec'd. Only the daemon's sampling can tell which pages it still shares with its
     * parent. */
    if (parent && task->group_leader->flags & PF_FORKNOEXEC) {
        process.execed = false;
        process.from_server = process.root || (parent->from_server && !parent->execed);
        process.baseline = private;
    }
    if (parent && parent->mm == process.mm)
        process.vfork_parent = parent->vfork_parent ?: task->real_parent->tgid;
    process.charged = private - process.baseline;
    process.shared = MEMORY_COUNTER(mm, MM_SHMEMPAGES);
    if (bpf_map_update_elem(&processes, &tgid, &process, BPF_ANY))
        return false;
    budget_add(job, METER_MEMORY, process.charged);
    budget_add(job, METER_PROCESSES, 1);
    return true;
}

static __always_inline struct process *attach_process(struct walk *walk, struct task_struct *task)
{
    struct tag *tag = tag_of(task->group_leader);
    struct process *parent = NULL;
    __u32 job = walk->server;

    if (!tag || tag->job != job) {
        parent = process_find(task->real_parent);
        if (!parent || !walk_covers(walk, parent->job) || (tag && tag->next_job))
            return NULL;
        if (walk->uid != UID_ANY && task->cred->uid.val != walk->uid) {
            walk->foreign = true;
            return NULL;
        }
        job = parent->job == walk->server ? subtree_begin(walk) : parent->job;
    }
    if (job == BUDGET_NONE)
        return NULL;
    tag = tag_create(task->group_leader);
    if (tag)
        tag->job = job;
    if (!tag || !attach_record(task, parent, job))
        walk->full = true;
    job_formed(job);
    walk->again = true;
    return process_find(task);
}

static __always_inline void attach_thread(struct walk *walk, struct task_struct *task, __u32 job)
{
    struct tag *tag = tag_create(task);

    if (!tag) {
        walk->full = true;
        return;
    }
    if (tag->counted || tag->doomed || tag->attached)
        return;
    tag->job = job;
    tag->cpu_seen = task->se.sum_exec_runtime;
    if (job != walk->server)
        budget_add(job, METER_CPU, (__s64)(tag->cpu_seen / 1000));
    budget_add(job, METER_THREADS, 1);
    __sync_lock_test_and_set(&tag->attached, ATTACH_COUNTED);
    tag->counted = true;
    /* An atomic add that fetches is a full barrier. So either the thread's exit sees that it was counted, or
     * the test below sees that it is exiting. */
    __u32 passes = __sync_fetch_and_add(&walk->again, 1);
    barrier_var(passes);
    if (task->flags & PF_EXITING && tag_take_count(tag))
        budget_add(job, METER_THREADS, -1);
}

SEC("iter/task")
int seize(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct walk *walk = walk_get();

    if (!task || !walk || task->flags & (PF_EXITING | PF_IO_WORKER))
        return 0;

    struct process *process = process_find(task);

    /* The task is still being forked. The probe's fork hook has either not run yet, or ran before the parent
     * was fenced, so another pass is needed. */
    if (task->__state & TASK_NEW) {
        process = process ?: process_find(task->real_parent);
        if (!tag_if_visible(task) && process && walk_covers(walk, process->job))
            walk->again = true;
        return 0;
    }
    process = process ?: attach_process(walk, task);
    if (!process || process->surplus || !walk_covers(walk, process->job))
        return 0;

    __u32 job = process->job;

    attach_thread(walk, task, job);
    if (task->signal->live.counter)
        return 0;
    process = process_find(task);
    if (process)
        process_exit(process, task);
    budget_report_idle(job);
    return 0;
}

/* Refunds nothing: the daemon takes the session's whole use off the host's budget afterwards. */
SEC("iter/task")
int release(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct walk *walk = walk_get();

    if (!task || !walk)
        return 0;

    struct process *process = process_find(task);
    __u32 tgid = task->tgid;

    if (process && walk_covers(walk, process->job)) {
        memory_leave(process);
        bpf_map_delete_elem(&processes, &tgid);
        walk->again = true;
    }
    if (walk_covers(walk, tag_job(task))) {
        tag_delete(task);
        walk->again = true;
    }
    return 0;
}
