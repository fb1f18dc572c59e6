/* The probe's programs. Kernels offer different ways to stop a fork, called mechanisms
 * (user/probe/mechanism.c), and the daemon loads only the programs that its mechanism needs. A "surplus"
 * process or thread is one that would exceed a limit. */
#include "disk.h"
#include "engine.h"
#include "fence_exec.h"
#include "fork.h"
#include "new_task_arm64.h"
#include "program.h"
#include "release.h"

#define CPU_BATCH_NS (SECOND_NS / 250)

char probe_license[] SEC("license") = "Dual MIT/GPL";

/* Mechanism "fmod_ret": a surplus fork fails. */
SEC("fmod_ret/security_task_alloc")
int BPF_PROG(refuse_fork, struct task_struct *child, unsigned long flags, int earlier)
{
    struct task_struct *task = bpf_get_current_task_btf();
    bool thread = flags & CLONE_THREAD;
    bool doomed = false;
    __u32 job;

    /* io_uring's workers never reach sched_process_fork. */
    if (earlier || child->flags & PF_IO_WORKER)
        return earlier;

    struct process *parent = process_current(task, &doomed);

    if (!parent)
        return doomed ? -EAGAIN : 0;

    struct tag *tag = tag_create(task);

    /* If there is no tag to hold a reservation, fork_finish() judges the child once it exists. It does the
     * same when the kernel skips this hook. */
    if (!tag || tag->reserved_task == address_of(child))
        return 0;
    fork_cancel_reservation(tag);
    if (!fork_admit(parent, thread, &job)) {
        if (job != parent->job)
            job_formed(job);
        return -EAGAIN;
    }
    tag->reserved_task = address_of(child);
    tag->reserved_job = job | (thread ? RESERVED_THREAD : 0);
    return 0;
}

/* A fork can still fail after it was admitted. */
SEC("fentry/security_task_free")
int BPF_PROG(fork_failed, struct task_struct *child)
{
    /* Only a task whose fork failed is still TASK_NEW. Any other is freed in an interrupt, or by a task that
     * did not fork it. */
    struct tag *tag = child->__state & TASK_NEW ? tag_of(bpf_get_current_task_btf()) : NULL;

    if (tag && tag->reserved_task == address_of(child))
        fork_cancel_reservation(tag);
    return 0;
}

/* A preemptible kernel skips refuse_fork on a CPU where another task was preempted inside that program. The
 * surplus child is then killed here, in the first function that it runs, where preemption is off. */
SEC("fentry/schedule_tail")
int BPF_PROG(kill_unrefused)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct process *process = process_find(task);
    struct tag *tag = tag_of(task);

    if ((process && process->surplus) || (tag && tag->doomed))
        bpf_send_signal(SIGKILL);
    return 0;
}

/* Watches requests to container engines (engine.h). It needs a trampoline too, so only "fmod_ret" loads
 * it. */
SEC("fmod_ret/security_socket_sendmsg")
int BPF_PROG(on_send, struct socket *socket, struct msghdr *message, int size, int earlier)
{
    __u16 family = socket->sk->__sk_common.skc_family;

    if (earlier || socket->type != SOCK_STREAM ||
        (family != AF_UNIX && family != AF_INET && family != AF_INET6))
        return earlier;

    struct process *process = process_find(bpf_get_current_task_btf());

    if (family != AF_UNIX) {
        if (process)
            engine_network_request(process->job, address_of(message),
                                   bpf_ntohs(socket->sk->__sk_common.skc_dport));
        return 0;
    }

    int error =
        engine_message(process ? process->job : BUDGET_NONE, address_of(socket->sk), address_of(message));

    /* The verifier must see that the result is an error code. */
    barrier_var(error);
    return error < 0 && error >= -ETIMEDOUT ? error : 0;
}

#ifndef WITHOUT_KFUNCS
/* Mechanism "signal_task": a surplus child is killed before it is first scheduled. */
SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork_kill, struct task_struct *task, struct task_struct *child)
{
    if (fork_finish(task, child))
        bpf_send_signal_task(child, SIGKILL, PIDTYPE_TGID, 0);
    return 0;
}
#endif

/* Mechanism "sys_exit": a surplus child is killed as it returns from its fork. */
SEC("tp_btf/sys_exit")
int BPF_PROG(kill_doomed)
{
    struct tag *tag = tag_of(bpf_get_current_task_btf());

    if (tag && tag->doomed)
        bpf_send_signal(SIGKILL);
    return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *task, struct task_struct *child)
{
    fork_finish(task, child);
    return 0;
}

/* Only the host's daemon loads this. It is attached before on_exec, which therefore finds the process fenced.
 */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(apply_rules, struct task_struct *task, int old_pid, struct linux_binprm *exec)
{
    fence_at_exec(task, exec);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task, int old_pid, struct linux_binprm *exec)
{
    bool doomed = false;

    container_exec(task);
    if (!process_current(task, &doomed))
        return 0;
    process_enrol();

    struct process *process = process_find(task);
    struct tag *tag = tag_create(task);

    if (!process)
        return 0;
    /* A thread that is older than the enrolment has no job in its tag. By its exec it becomes the leader,
     * whose tag the daemon reads through a pidfd, so it needs one now. */
    if (tag && !tag->job)
        tag->job = process->job;
    memory_leave(process);

    __u32 old_job = process->job;
    int verdict = program_follow(process, tag, exec);

    process->mm = address_of(task->mm);
    process_report_exec(process, task);
    if (process->job != old_job)
        budget_report_idle(old_job);
    process->execed = true;
    process->monitor = is_monitor(task);
    if (verdict || memory_update(process, task->mm) & STOP_JOB)
        bpf_send_signal(SIGKILL);
    return 0;
}

SEC("tp_btf/rss_stat")
int BPF_PROG(on_memory, struct mm_struct *mm, int member)
{
    struct task_struct *task = bpf_get_current_task_btf();
    bool doomed = false;

    /* Reclaim, ptrace and fork change the counters of other tasks, which catch up at their next change. */
    if (member == MM_FILEPAGES || task->mm != mm)
        return 0;

    struct process *process = process_current(task, &doomed);

    if (!process)
        return 0;

    __s64 before = process->charged;

    if (memory_changed(process, mm) & STOP_JOB && !(process->monitor && process->charged < MONITOR_PAGES))
        bpf_send_signal(SIGKILL);
    else if (process->charged > before)
        wait_after_growth(process->job, WAIT_MEMORY);
    return 0;
}

/* Attached only while some budget has a cpu_time limit. `task` need not be the current task, so the probe
 * cannot signal it, and the daemon does the killing. */
SEC("tp_btf/sched_stat_runtime")
int BPF_PROG(on_runtime, struct task_struct *task)
{
    struct tag *tag = tag_if_visible(task);

    if (tag && tag->counted)
        process_charge_cpu(task, tag, CPU_BATCH_NS);
    return 0;
}

/* The daemon runs this over all tasks before it shows anyone's CPU time. */
SEC("iter/task")
int charge_cpu(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct tag *tag = task && process_find(task) ? tag_if_visible(task) : NULL;

    if (tag && tag->counted)
        process_charge_cpu(task, tag, 0);
    return 0;
}

/* The daemon runs this over all tasks, several times, to take one process out of its job. */
SEC("iter/task")
int release_one(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;

    if (task)
        release_task(task);
    return 0;
}

/* Refunds a thread that has exited. `process` is NULL unless it was the last thread of its process. */
static __always_inline void task_exit(struct task_struct *task, struct tag *tag, struct process *process)
{
    __u32 job = process ? process->job : BUDGET_NONE;

    if (tag) {
        tag->next_job = BUDGET_NONE;
        fork_cancel_reservation(tag);
        if (tag->counted)
            process_charge_cpu(task, tag, 0);
    }
    if (process)
        process_exit(process, task);
    if (tag && tag->counted && tag_take_count(tag)) {
        job = tag->job;
        budget_add(job, METER_THREADS, -1);
    }
    if (job != BUDGET_NONE)
        budget_report_idle(job);
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
    struct tag *tag = tag_of(task);

    task_exit(task, tag, task->signal->live.counter ? NULL : process_find(task));
    zombie_recount_if_due();
    return 0;
}

/* Since Linux 7.0 a tracepoint's program can be preempted, and the kernel then skips it for every other task
 * on that CPU. missed_fork and on_free run where preemption is off, and do the work that was skipped. Older
 * kernels do not load missed_fork, since they may be unable to allocate a tag under the scheduler's lock. */

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(missed_fork, struct task_struct *child)
{
    if (child->flags & (PF_IO_WORKER | PF_USER_WORKER) || tag_of(child) ||
        !fork_finish(bpf_get_current_task_btf(), child))
        return 0;
#ifndef WITHOUT_KFUNCS
    bpf_send_signal_task(child, SIGKILL, PIDTYPE_TGID, 0);
#endif
    return 0;
}

SEC("tp_btf/sched_process_free")
int BPF_PROG(on_free, struct task_struct *task)
{
    struct tag *tag = LINUX_KERNEL_VERSION >= KERNEL_VERSION(7, 0, 0) ? tag_of(task) : NULL;
    __u64 address = address_of(task);

    /* A leader is released after its threads, unless one of them has taken its place by an exec. */
    if (tag)
        task_exit(task, tag, task->group_leader == task ? process_find(task) : NULL);
    zombie_release(address);
    spare_release(address);
    disk_thread_release(task);
    return 0;
}
