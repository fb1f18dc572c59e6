/* Keeps the spans of the calls that have begun, in bounded memory, and hands each over when its call ends. */
#pragma once

#include "base/table.h"
#include "cli/events/filter.h"
#include "cli/events/otlp/span.h"

enum {
    OPEN_CALLS_MAX_BYTES = 32 << 20,
};

struct open_calls {
    const struct event_filter *filter;
    /* Receives each Span message, and the time at which that call ended. */
    void (*ended)(void *owner, const struct buffer *span, int64_t time);
    void *owner;

    struct table by_id;
    TAILQ_HEAD(, span) spans; /* oldest first */
    size_t bytes;
    bool has_overflowed;
};

/* Set the first three members before, and zero the others. */
void open_calls_init(struct open_calls *calls);
void open_calls_release(struct open_calls *calls);
/* `context` must have been updated with the record. */
void open_calls_update(struct open_calls *calls, struct audit_context *context, const struct record *record);
