/* What the parts of a running dashboard share. */
#pragma once

#include "daemon/conn/connection.h"
#include "daemon/dashboard/api_request.h"
#include "daemon/dashboard/auth.h"
#include "daemon/dashboard/denials.h"
#include "daemon/dashboard/listener_process.h"
#include "daemon/dashboard/metrics.h"
#include "daemon/dashboard/recent_calls.h"
#include "daemon/dashboard/tools.h"

struct dashboard_state {
    struct daemon *daemon;
    struct dashboard_options options;
    struct listener_process listener;
    struct token metrics_token; /* empty with no --metrics-token */
    struct auth auth;
    struct recent_calls recent;
    struct tool_table tools;
    struct denials denials;
    struct metrics metrics;
    struct api_request waiting[DASHBOARD_MAX_WAITING]; /* for the store queue, oldest first */
    size_t waiting_count;
    TAILQ_HEAD(, past_request) past_requests; /* that wait for the history */
    uint64_t listeners_lost;
    int64_t started; /* by the wall clock */
};

extern struct feature dashboard_feature;

/* NULL if the daemon serves none. */
static inline struct dashboard_state *dashboard_of(const struct daemon *daemon)
{
    return FEATURE_DATA(daemon, dashboard_feature);
}
