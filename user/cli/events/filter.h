/* The options of `events` that choose among a log's records. */
#pragma once

#include "audit/context.h"

/* A text that is NULL matches every record. */
struct event_filter {
    const char *session;
    const char *pod;
    const char *tool;
    const char *kinds;
    int64_t owner; /* a uid, or -1 for everyone */
    int64_t since;
    int64_t until;
};

bool event_filter_has_time(const struct event_filter *filter, const struct record *entry);
bool event_filter_has_kind(const struct event_filter *filter, const struct record *entry);
/* Whether the record is of the user, the pod, the session and the tool. `context` must have been updated with
 * it. For a record with no `call`, this invalidates `context->call`. */
bool event_filter_has_origin(const struct event_filter *filter, struct audit_context *context,
                             const struct record *entry);
