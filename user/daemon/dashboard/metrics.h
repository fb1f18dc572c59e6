/* The counts behind /metrics, and their text for Prometheus. Every label's values come from a fixed list, but
 * for a bounded number of tools' names. */
#pragma once

#include <cjson/cJSON.h>

#include "base/table.h"
#include "daemon/core/daemon.h"

enum {
    METRICS_LISTED_TOOLS = 200,
    METRICS_UNLISTED_TOOLS = 32,
    METRICS_LONGEST_TOOL = 64,
    METRICS_MAX_VALUES = 16, /* of one label with a fixed list */
};

/* A zeroed struct has counted nothing. */
struct metrics {
    struct table tools;
    size_t named[2]; /* how many unlisted and listed tools have a label of their own */
    uint64_t outcomes[METRICS_MAX_VALUES];
    uint64_t approvals[METRICS_MAX_VALUES];
    uint64_t evidence[METRICS_MAX_VALUES];
    uint64_t limits[METRICS_MAX_VALUES][METRICS_MAX_VALUES];
    uint64_t latencies[METRICS_MAX_VALUES];
    uint64_t waited_ms;
    uint64_t latency_sum; /* microseconds */
};

/* Counts a `call.start` record. `listed` says that the server or the policy names the tool, and `observed`
 * that the call runs although it was denied or held. */
void metrics_count_call(struct metrics *metrics, const cJSON *record, bool listed, bool observed);
/* Counts any other record of the audit log. */
void metrics_count_record(struct metrics *metrics, const cJSON *record);
/* A latency of 0 means that the gate sent none, and is ignored. */
void metrics_count_latency(struct metrics *metrics, int64_t microseconds);
/* `sandboxes` are the ledger's, or NULL if it cannot be read. */
void metrics_write(struct metrics *metrics, const struct daemon *daemon, const cJSON *sandboxes,
                   struct buffer *out);
void metrics_release(struct metrics *metrics);
