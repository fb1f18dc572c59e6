/* Reports the environment and working directory of a job's first process. The daemon looks there for the
 * arguments of the call that started it. */
#pragma once

#include "event.h"

/* Appends the components of the working directory to the event, innermost first, and returns the new
 * length. */
__noinline int exec_env_add_directory(__u32 start)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct dentry *dentry = BPF_CORE_READ(task, fs, pwd.dentry);
    void *mounted = BPF_CORE_READ(task, fs, pwd.mnt);
    __u64 offset = bpf_core_field_offset(struct mount, mnt);
    __u32 zero = 0;
    struct exec_event *event = bpf_map_lookup_elem(&scratch, &zero);

    if (!event)
        return 0;
    /* The offset is kept in the map, so that the verifier does not track its value through the loop. */
    event->head.status = start;
    for (int depth = 0; depth < EVENT_MAX_DEPTH; depth++) {
        __u64 at = READ_ONCE(event->head.status);

        if (dentry == BPF_CORE_READ((struct vfsmount *)mounted, mnt_root)) {
            struct mount *mount = mounted - offset;
            void *parent = BPF_CORE_READ(mount, mnt_parent);

            if (parent == mount)
                break;
            dentry = BPF_CORE_READ(mount, mnt_mountpoint);
            mounted = parent + offset;
            continue;
        }
        if (at > sizeof(event->argv) - EVENT_MAX_NAME)
            break;

        long length =
            bpf_probe_read_kernel_str(event->argv + at, EVENT_MAX_NAME, BPF_CORE_READ(dentry, d_name.name));

        if (length <= 0)
            break;
        event->head.status = at + length;
        dentry = BPF_CORE_READ(dentry, d_parent);
    }
    return (int)event->head.status;
}

/* This event does not wake the daemon, because the exec's own event follows it. */
__noinline int exec_env_report(__u32 job)
{
    struct mm_struct *mm = bpf_get_current_task_btf()->mm;
    struct budget *budget = budget_at(job);
    __u32 zero = 0;
    struct exec_event *event = bpf_map_lookup_elem(&scratch, &zero);
    __u64 end = mm->env_end;
    __u64 length = end - mm->env_start;

    if (!event || !budget)
        return 0;
    event->head = (struct probe_event){
        .kind = EVENT_EXEC_ENV,
        .job = job,
        .serial = budget->serial,
        .truncated = length > EVENT_MAX_ENVIRONMENT,
    };
    barrier_var(length);
    if (length > EVENT_MAX_ENVIRONMENT)
        length = EVENT_MAX_ENVIRONMENT;
    /* Keep the end of a long environment: the variables that a server adds for one child come last. */
    if (bpf_probe_read_user(event->argv, length, (void *)(end - length))) // NOLINT(*-int-to-ptr)
        length = 0;
    event->head.output = length;
    length = (__u32)exec_env_add_directory(length);
    barrier_var(length);
    if (length <= sizeof(event->argv))
        bpf_ringbuf_output(&events, event, sizeof(event->head) + length, BPF_RB_NO_WAKEUP);
    return 0;
}
