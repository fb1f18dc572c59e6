/* Whether a process is the entry point of a container whose pod a `fence` rule selects. The daemon learns of
 * a pod before the kubelet has made its cgroup, so the probe knows a pod by the uid in that cgroup's name. */
#pragma once

#include "fence_session.h"

#define POD_MOST_LEVELS 6 /* from a process's own cgroup up to its pod's */
#define POD_CGROUP_NAME_SIZE 256
#define SLICE_SUFFIX_LENGTH (sizeof(".slice") - 1)

/* Whether the cgroup is that of a selected pod, whose uid and user it then leaves in the scratch space. Its
 * name is "podUID", or under systemd "…-podUID.slice" with underscores in place of the dashes. */
__noinline int fence_is_pod_cgroup(__u64 cgroup_address)
{
    const struct cgroup *cgroup = (void *)cgroup_address; // NOLINT(*-int-to-ptr)
    struct rule_scratch *scratch = rule_scratch_get();

    if (!scratch)
        return false;

    struct pod_uid *uid = &scratch->session.pod.uid;
    __u8 end =
        bpf_probe_read_kernel_str(scratch->path, POD_CGROUP_NAME_SIZE, BPF_CORE_READ(cgroup, kn, name)) - 1;

    if (scratch->path[(__u8)(end - SLICE_SUFFIX_LENGTH)] == '.')
        end -= SLICE_SUFFIX_LENGTH;
    if (end < sizeof(*uid))
        return false;
    bpf_probe_read_kernel(uid, sizeof(*uid), scratch->path + (__u8)(end - sizeof(*uid)));
    uid->text[8] = uid->text[13] = uid->text[18] = uid->text[23] = '-';

    const struct rule_pod *pod = bpf_map_lookup_elem(&rule_pods, uid);

    if (!pod)
        return false;
    scratch->session.uid = pod->uid;
    scratch->override = MIN(pod->override, RULE_NO_OVERRIDE);
    return true;
}

/* Whether a runtime has started the task in a container of a selected pod, and it may be the entry point. The
 * id of the container's cgroup is then in the scratch space. */
__noinline int fence_find_container(__u64 task_address)
{
    const struct task_struct *task = (void *)task_address; // NOLINT(*-int-to-ptr)
    const struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
    struct rule_scratch *scratch = rule_scratch_get();

    /* The runtime's own programs have their parent's mounts, and so has whatever a container forks. */
    if (!scratch || BPF_CORE_READ(task, nsproxy, mnt_ns) == BPF_CORE_READ(task, real_parent, nsproxy, mnt_ns))
        return false;

    const struct pid_namespace *pids = task_pid_namespace(task);
    const struct task_struct *init = BPF_CORE_READ(pids, child_reaper);

    /* Unless its pod shares a pid namespace, a container's entry point is its pid 1. */
    if (BPF_CORE_READ(init, tgid) != BPF_CORE_READ(task, tgid) &&
        BPF_CORE_READ(init, cgroups, dfl_cgrp) == cgroup)
        return false;
    for (int level = 0; level < POD_MOST_LEVELS && cgroup; level++) {
        scratch->container = BPF_CORE_READ(cgroup, kn, id);
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
        if (cgroup && fence_is_pod_cgroup((__u64)cgroup))
            return true;
    }
    return false;
}

/* A container's entry point is the oldest process that its runtime has started. Notes the task as that,
 * unless an older one is known. */
static __always_inline void fence_note_entry_point(struct task_struct *task,
                                                   const struct rule_scratch *scratch)
{
    const __u64 *oldest = bpf_map_lookup_elem(&pod_entry_points, &scratch->container);
    __u64 start_time = task->group_leader->start_time;

    if (!oldest || start_time < *oldest)
        bpf_map_update_elem(&pod_entry_points, &scratch->container, &start_time, BPF_ANY);
}

static __always_inline bool fence_name_is(const char *name, const char *wanted, int size)
{
    for (int i = 0; i < size; i++) {
        if (name[i] != wanted[i])
            return false;
    }
    return true;
}

#define FENCE_NAME_IS(name, wanted) fence_name_is(name, wanted, sizeof(wanted))

/* A pod's sandbox does nothing, CRI-O's monitor is no container, and forkfence's own containers must stay
 * outside every fence. */
static __always_inline bool fence_spares_container(const char *name)
{
    return FENCE_NAME_IS(name, "pause") || FENCE_NAME_IS(name, "conmon") || FENCE_NAME_IS(name, "forkfence");
}

/* After fence_find_container(): whether the task is to get a session. The scratch space is then ready for
 * fence_begin_session(). */
static __always_inline bool fence_takes_container(struct task_struct *task, struct rule_scratch *scratch)
{
    const __u64 *oldest = bpf_map_lookup_elem(&pod_entry_points, &scratch->container);
    const struct rule_state *rules = rule_state_get();
    struct task_struct *leader = task->group_leader;

    if (!rules || !oldest || *oldest != leader->start_time)
        return false;
    bpf_probe_read_kernel_str(scratch->session.text, sizeof(leader->comm), leader->comm);
    scratch->session.pod.pid = process_visible_pid(address_of(task));
    scratch->session.generation = READ_ONCE(rules->generation);
    scratch->session.group_count = 0;
    scratch->key.generation = scratch->session.generation & 1;
    scratch->is_pod = true;
    return !fence_spares_container(scratch->session.text);
}
