/* The pods that the ceiling's `fence` rules select, as the probe has them. */
#pragma once

#include "base/buffer.h"
#include "base/proc/pod.h"
#include "probe/probe.h"

enum {
    POD_RULES_MAX = 4096,
};

/* `override` is the index of the namespace's entry in the ceiling's `overrides`, or negative. */
int pod_rules_add(const struct probe *probe, const struct pod_name *pod, int override);
void pod_rules_remove(const struct probe *probe, const struct pod_name *pod);
/* Returns false if the probe has no pod with this uid. */
bool pod_rules_find(const struct probe *probe, const struct pod_uid *uid, struct pod_name *pod);
/* Appends a struct pod_name for each. */
void pod_rules_list(const struct probe *probe, struct buffer *pods);
