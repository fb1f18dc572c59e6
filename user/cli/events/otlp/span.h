/* The span of one call, put together from the call's records. docs/guide/tracing.md describes it. */
#pragma once

#include "audit/context.h"
#include "base/list.h"
#include "mcp/traceparent.h"

enum {
    SPAN_MAX_EVENTS = 128,
    SPAN_MAX_PROCESS_EVENTS = 112, /* so that a storm leaves room for the limit that has stopped it */
};

/* The buffers hold fields of a Span message. */
struct span {
    TAILQ_ENTRY(span) link; /* for its owner */
    char call[RECORD_ID_SIZE];
    char session[RECORD_ID_SIZE];
    int64_t started;
    struct traceparent parent;
    char *tool; /* NULL if the log does not say */

    struct buffer origin;   /* the attributes that say whose call it is */
    struct buffer decision; /* those of its last call.start */
    struct buffer events;
    uint32_t event_count;
    uint32_t dropped_events;

    /* The first thing that has stopped it. */
    const char *stop_type; /* NULL if nothing has */
    char *stop_message;
    struct buffer stop;
};

/* From the first record of the call, which is its call.end if the log lacks its start. */
struct span *span_new(const struct audit_context *context, const struct record *record);
/* Accepts NULL. */
void span_free(struct span *span);
/* The bytes of memory that it takes. */
size_t span_size(const struct span *span);

/* Takes from a record of the call what it says of the decision, the trace or the stop. */
void span_update(struct span *span, const struct record *record);
/* Adds the record as an event, or counts it as dropped. */
void span_add_event(struct span *span, const struct record *record);
/* Appends the Span message. `last` is the call's call.end, or the call.start or approval that has kept it
 * from running. With any other record, the span says that the call is unfinished at that time. */
void span_encode(const struct span *span, const struct record *last, struct buffer *message);
