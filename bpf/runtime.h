/* How the first process of a container, of an exec or of a build's step joins its job. */
#pragma once

#include "build.h"

#define MONITOR_PAGES 1024 /* a conmon that is larger than this is killed like any other process */

static __always_inline bool is_monitor(struct task_struct *task)
{
    return (*(__u64 *)task->comm & TEXT_MASK("conmon\0")) == TEXT_WORD("conmon\0");
}

/* `name` is the first eight bytes of a task's name. */
static __always_inline bool is_runtime_name(__u64 name)
{
    return (__u32)name == TEXT_WORD("runc") || (__u32)name == TEXT_WORD("crun") ||
           (name & TEXT_MASK("youki")) == TEXT_WORD("youki");
}

static __always_inline __u64 mounts_of(struct task_struct *task)
{
    return (__u64)BPF_CORE_READ(task, nsproxy, mnt_ns);
}

/* The id in the path of an exec's pid file: containerd's ID.pid, or Podman's ID/exec_pid. */
static __always_inline const struct container_id *runtime_exec_id(const struct text *text)
{
    int end = TEXT_FIND(TEXT_OF_EXEC, CONTAINER_ID_LENGTH, "/exec_pi");

    if (end < 0 && (end = TEXT_FIND(TEXT_OF_EXEC, 0, "pid-file")) >= 0)
        end = TEXT_FIND(TEXT_OF_EXEC, end, ".pid\0");
    return TEXT_HAS(text, end - CONTAINER_ID_LENGTH - 1, "/") ? text_id(text, end - CONTAINER_ID_LENGTH)
                                                              : NULL;
}

static __always_inline bool runtime_is_podmans(void)
{
    return is_monitor(bpf_get_current_task_btf()->real_parent);
}

/* Whether the call has asked for what the runtime now does. Podman has the runtime create a container as soon
 * as a client attaches to it. */
static __always_inline bool runtime_is_asked_for(const struct container_owner *owner)
{
    const struct budget *job = container_owner_job(owner);

    return job && (!container_is_unstarted(job) || (job->job.attached && runtime_is_podmans()));
}

/* The owner of the process that `runc exec` starts. `container` is NULL if that has no owner. */
static __always_inline const struct container_owner *
runtime_exec_owner(struct text *text, const struct container_owner *container, __u32 uid)
{
    const struct container_id *id = runtime_exec_id(text);
    const struct container_owner *exec = container_owner_find(id);
    struct budget *job = container_owner_job(container);

    if (exec && exec != container && !exec->monitored && exec->engine_uid == uid) {
        container_join(container_owner_job(exec), container);
        return exec;
    }
    /* containerd's and Podman's own command lines need no request that the probe could have seen. */
    if (!id || runtime_is_podmans() ||
        bpf_map_lookup_elem(&container_marks,
                            container_mark_key(text, MARK_OUTSIDE_EXEC, id, CONTAINER_ID_LENGTH)))
        return NULL;
    /* No client has asked for it, so it is a health check. It belongs to the job once the container does. */
    return job && budget_use(job, METER_PROCESSES) > 0 ? container : NULL;
}

/* An OCI runtime has started outside every fence. Its last argument is the container's id. If that container,
 * or the exec that the runtime names, has an owner, the runtime is tagged with the owner's job. Its children
 * inherit the tag, down to the process that starts inside the container. */
__noinline int runtime_begin(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct text *text = text_at(TEXT_OF_EXEC);
    __u64 end = task->mm->arg_end;
    __u64 length = MIN(end - task->mm->arg_start, TEXT_SIZE);

    if (!text || length <= CONTAINER_ID_LENGTH || !text_read(text, end - length, length))
        return 0;

    /* Any user can run a fake engine. Comparing uids lets it claim only the containers that the same user
     * starts. */
    __u32 uid = bpf_get_current_uid_gid();
    const struct container_owner *owner =
        container_owner_find(text_id(text, length - CONTAINER_ID_LENGTH - 1));

    if (owner && (owner->monitored || owner->engine_uid != uid || !runtime_is_asked_for(owner)))
        owner = NULL;
    if (TEXT_FIND(TEXT_OF_EXEC, 0, "\0exec\0") >= 0)
        owner = runtime_exec_owner(text, owner, uid);

    __u64 step = owner ? 0 : build_step_origin();
    struct tag *tag = owner || step ? tag_create(task) : NULL;

    if (tag && owner)
        tag->runtime = (struct runtime_tag){mounts_of(task), owner->job, false, owner->serial};
    else if (tag)
        tag->runtime = (struct runtime_tag){mounts_of(task), word_index(step), true, word_value(step)};
    return 0;
}

/* The process has left the runtime's mount namespace, so it is the one that runs in the container. */
static __always_inline void runtime_enter(struct tag *tag)
{
    __u32 index = tag->runtime.job;
    struct budget *job = job_find(index, tag->runtime.serial);

    tag->runtime.job = BUDGET_NONE;
    if (job && tag->runtime.is_step) {
        __u32 origin = index;
        __u32 session = job->job.session;

        index = container_begin(origin, ROLE_EXEC);
        job = budget_at(index);
        if (!job) {
            budget_breach(session, origin, LIMIT_CAPACITY, 0, 0);
            bpf_send_signal(SIGKILL);
        }
    }
    if (job) {
        tag->next_serial = job->serial;
        tag->next_job = index;
    }
}

/* A fenced Podman has started conmon, as `conmon … -c CONTAINER -u EXEC-OR-CONTAINER …`. The container's
 * processes all descend from conmon, so it is enough to give conmon a job of its own. */
__noinline int monitor_begin(__u32 origin, __u32 launcher)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct text *text = text_at(TEXT_OF_EXEC);
    struct budget *own = budget_at(origin);
    struct tag *tag = tag_create(task);

    /* If conmon is already in a container's job, the container is restarting, and keeps that job. */
    if (!text || !tag || !own || own->job.is_server || own->job.role != ROLE_PLAIN ||
        !text_read(text, task->mm->arg_start, task->mm->arg_end - task->mm->arg_start))
        return 0;

    int flag = TEXT_FIND(TEXT_OF_EXEC, 0, "\0-c\0");
    __u64 first = flag + 4;
    __u64 second = first + CONTAINER_ID_LENGTH + 4;

    if (flag < 0 || !TEXT_HAS(text, second - 4, "\0-u\0") ||
        !TEXT_HAS(text, second + CONTAINER_ID_LENGTH, "\0"))
        return 0;

    /* Any user can name a program conmon, and ids are no secret. */
    __u32 uid = bpf_get_current_uid_gid();

    if (container_owner_is_foreign(text_id(text, first), uid) ||
        container_owner_is_foreign(text_id(text, second), uid))
        return 0;

    bool exec = text_word(text, first) != text_word(text, second);
    __u32 index = container_begin(origin, exec ? ROLE_EXEC : ROLE_CONTAINER);
    struct budget *job = budget_at(index);

    if (!job)
        return 0;
    job->job.attached = true;
    if (exec)
        container_join(job, container_owner_find(text_id(text, first)));
    text->request.owner = (struct container_owner){
        .job = index, .serial = job->serial, .engine_uid = uid, .launcher = launcher, .monitored = true};
    if (!container_owner_store(text, text_id(text, second), &text->request.owner))
        job->job.role = ROLE_PLAIN;
    tag->next_serial = job->serial;
    tag->next_job = index;
    return 0;
}

/* Runs at every exec on the machine. If the process must join a container's job, this writes that job into
 * its tag. */
static __always_inline void container_exec(struct task_struct *task)
{
    __u64 name = *(__u64 *)task->comm;

    if (is_monitor(task)) {
        struct process *process = process_find(task);

        if (process && !process->surplus)
            monitor_begin(process->job, process->ppid);
        return;
    }

    struct tag *tag = tag_of(task);

    /* The runtime, its helpers and most hooks run in the mount namespace that it started in. */
    if (tag && tag->runtime.job && tag->runtime.mounts != mounts_of(task)) {
        runtime_enter(tag);
    } else if (is_runtime_name(name) && !process_find(task)) {
        runtime_begin();
    }
}

/* Runs at a fork outside every fence, and hands a runtime's tag down to its child. */
static __always_inline void container_fork(struct task_struct *task, struct task_struct *child)
{
    struct tag *own = tag_of(task);
    struct tag *tag = own && own->runtime.job ? tag_create(child) : NULL;

    if (tag)
        tag->runtime = own->runtime;
}
