/* The metrics of each container that has had a session. Its series go when its pod does. */
#pragma once

#include "daemon/core/session.h"
#include "daemon/kubernetes/pods.h"

enum pod_metric {
    POD_PROCESSES,
    POD_MEMORY,
    POD_CALLS,
    POD_DENIALS,
    POD_STOPS,
    POD_METRIC_COUNT,
};

/* Does nothing for a session that is no pod's. */
void pod_metrics_add(const struct pods *pods, const struct session *session, enum pod_metric metric,
                     int64_t amount);
void pod_metrics_write(struct pods *pods, struct buffer *out);
