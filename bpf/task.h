/* The numbers by which the probe and the daemon name a task. */
#pragma once

#include "maps.h"

/* A process's pid in the daemon's namespace, or 0. */
__noinline int process_visible_pid(__u64 task_address)
{
    struct task_struct *task = (struct task_struct *)task_address; // NOLINT(*-int-to-ptr)
    struct probe_state *shared = state_get();

    if (!shared || shared->pid_namespace == FIRST_PID_NAMESPACE)
        return BPF_CORE_READ(task, tgid);

    struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
    __u32 deepest = BPF_CORE_READ(pid, level);
    void *numbers = __builtin_preserve_access_index(&pid->numbers[0]);

    for (__u32 level = 0; level <= MAX_PID_NAMESPACE_DEPTH && level <= deepest; level++) {
        struct upid *number = numbers + (__u64)level * bpf_core_type_size(struct upid);

        if (BPF_CORE_READ(number, ns, ns.inum) == shared->pid_namespace)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}

/* The pid namespace that the task is in. */
static __always_inline struct pid_namespace *task_pid_namespace(const struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    void *numbers = __builtin_preserve_access_index(&pid->numbers[0]);
    struct upid *own = numbers + (__u64)BPF_CORE_READ(pid, level) * bpf_core_type_size(struct upid);

    return BPF_CORE_READ(own, ns);
}

/* A pointer as a number. The verifier allows that conversion only by way of memory. */
static __always_inline __u64 address_of(const void *pointer)
{
    __u64 address = 0;

    bpf_probe_read_kernel(&address, sizeof(address), &pointer);
    return address;
}
