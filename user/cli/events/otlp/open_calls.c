#include "cli/events/otlp/open_calls.h"

#include <inttypes.h>

#include "base/error.h"

void open_calls_init(struct open_calls *calls)
{
    TAILQ_INIT(&calls->spans);
}

void open_calls_release(struct open_calls *calls)
{
    TAILQ_FOREACH_SAFE(span, &calls->spans, link)
        span_free(span);
    table_release(&calls->by_id, NULL);
}

static struct span *find(const struct open_calls *calls, const char *id)
{
    return table_get(&calls->by_id, id, strlen(id));
}

static struct span *begin(struct open_calls *calls, const struct audit_context *context,
                          const struct record *record)
{
    struct span *span = span_new(context, record);

    table_put(&calls->by_id, span->call, strlen(span->call), span);
    TAILQ_INSERT_TAIL(&calls->spans, span, link);
    calls->bytes += span_size(span);
    return span;
}

static void end(struct open_calls *calls, struct span *span, const struct record *last)
{
    CLEANUP(buffer_release) struct buffer message = {0};

    if (event_filter_has_time(calls->filter, last)) {
        span_encode(span, last, &message);
        calls->ended(calls->owner, &message, last->time);
    }
    table_remove(&calls->by_id, span->call, strlen(span->call));
    TAILQ_REMOVE(&calls->spans, span, link);
    calls->bytes -= span_size(span);
    span_free(span);
}

static void update(struct open_calls *calls, struct span *span, const struct record *record)
{
    calls->bytes -= span_size(span);
    span_update(span, record);
    /* The span itself says what the call.* records do. */
    if (!text_starts_with(record->event, "call.") && event_filter_has_kind(calls->filter, record))
        span_add_event(span, record);
    calls->bytes += span_size(span);
}

/* Under --observe, a call runs whatever its decision is. */
static bool is_last(const struct audit_context *context, const struct record *record)
{
    if (record_is(record, "call.start"))
        return record_says(record, "decision", "deny") && !context->call->ran;
    if (record_is(record, "approval"))
        return !record_says(record, "outcome", "approved");
    return record_is(record, "call.end");
}

/* A call.end begins a span only if the call's start is not in the log, or its span had to make room. */
static bool is_first(const struct audit_context *context, const struct record *record)
{
    if (record_is(record, "call.start"))
        return !context->call->repeated || context->call->ran;
    return record_is(record, "call.end") && (!context->call || context->call->ran);
}

static void update_call(struct open_calls *calls, struct audit_context *context, const struct record *record)
{
    struct span *span = find(calls, record->call);

    if (!span && is_first(context, record) && event_filter_has_origin(calls->filter, context, record))
        span = begin(calls, context, record);
    if (!span)
        return;
    update(calls, span, record);
    if (is_last(context, record))
        end(calls, span, record);
}

/* A shared job shows in the span of each call that it may belong to. */
static void update_candidates(struct open_calls *calls, const struct record *record)
{
    struct json candidates = record_get(record, "candidates");

    for (struct json item = {0}; json_type(candidates) == JSON_ARRAY && json_next_item(candidates, &item);) {
        char id[RECORD_ID_SIZE];

        record_read_id(item, id);

        struct span *span = find(calls, id);

        if (span)
            update(calls, span, record);
    }
}

static void visit_session(struct open_calls *calls, const struct record *record,
                          void (*visit)(struct open_calls *calls, struct span *span,
                                        const struct record *record))
{
    TAILQ_FOREACH_SAFE(span, &calls->spans, link) {
        if (text_equal(span->session, record->session))
            visit(calls, span, record);
    }
}

static void make_room(struct open_calls *calls, int64_t time)
{
    TAILQ_FOREACH_SAFE(span, &calls->spans, link) {
        if (calls->bytes <= OPEN_CALLS_MAX_BYTES)
            return;
        if (!calls->has_overflowed)
            log_notice(
                "the calls that have not ended take more than %d MiB, so the oldest are sent as unfinished",
                OPEN_CALLS_MAX_BYTES >> 20);
        calls->has_overflowed = true;
        end(calls, span, &(struct record){.time = time});
    }
}

void open_calls_update(struct open_calls *calls, struct audit_context *context, const struct record *record)
{
    if (*record->call)
        update_call(calls, context, record);
    else if (record_is(record, "session.end"))
        visit_session(calls, record, end);
    else if (record_is(record, "kill") && !record_get(record, "job").length)
        visit_session(calls, record, update);
    else if (record_is(record, "lost") && event_filter_has_time(calls->filter, record))
        log_notice("the daemon has lost %" PRId64 " events, so spans may be missing or incomplete",
                   record_integer(record, "count", 0));
    else
        update_candidates(calls, record);
    make_room(calls, record->time);
}
