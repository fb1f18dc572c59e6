#include "probe/pod_rules.h"

#include <assert.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>

static_assert(sizeof(struct pod_uid) == POD_UID_LENGTH, "a pod's uid is the key of the map");

static int map_of(const struct probe *probe)
{
    return bpf_object__find_map_fd_by_name(probe->object, "rule_pods");
}

int pod_rules_add(const struct probe *probe, const struct pod_name *pod, int override)
{
    struct rule_pod entry = {.uid = pod_namespace_uid(pod->namespace),
                             .override = override < 0 ? RULE_NO_OVERRIDE : (uint32_t) override};

    static_assert(sizeof(entry.namespace) >= sizeof(pod->namespace) &&
                      sizeof(entry.name) >= sizeof(pod->name),
                  "the map holds whole names");
    memcpy(entry.namespace, pod->namespace, sizeof(pod->namespace));
    memcpy(entry.name, pod->name, sizeof(pod->name));
    return bpf_map_update_elem(map_of(probe), pod->uid, &entry, BPF_ANY);
}

void pod_rules_remove(const struct probe *probe, const struct pod_name *pod)
{
    (void)bpf_map_delete_elem(map_of(probe), pod->uid);
}

bool pod_rules_find(const struct probe *probe, const struct pod_uid *uid, struct pod_name *pod)
{
    CLEANUP(freep) char *text = memory_copy_n(uid->text, sizeof(uid->text));
    struct rule_pod entry;

    return bpf_map_lookup_elem(map_of(probe), uid, &entry) == 0 &&
           pod_name_set(pod, text, entry.namespace, entry.name);
}

void pod_rules_list(const struct probe *probe, struct buffer *pods)
{
    struct pod_name pod;
    struct pod_uid uid;

    for (const void *last = NULL; bpf_map_get_next_key(map_of(probe), last, &uid) == 0; last = &uid) {
        if (pod_rules_find(probe, &uid, &pod))
            buffer_add(pods, &pod, sizeof(pod));
    }
}
