#include "cli/events/otlp/span.h"

#include <endian.h>
#include <sys/param.h>

#include "base/hash.h"
#include "cli/events/otlp/attributes.h"
#include "cli/events/otlp/protobuf.h"

/* The field numbers and the values of opentelemetry/proto/trace/v1/trace.proto. */
enum {
    SPAN_TRACE_ID = 1,
    SPAN_ID = 2,
    SPAN_PARENT_ID = 4,
    SPAN_NAME = 5,
    SPAN_KIND = 6,
    SPAN_START_TIME = 7,
    SPAN_END_TIME = 8,
    SPAN_ATTRIBUTES = 9,
    SPAN_EVENTS = 11,
    SPAN_DROPPED_EVENTS = 12,
    SPAN_STATUS = 15,
    SPAN_EVENT_TIME = 1,
    SPAN_EVENT_NAME = 2,
    SPAN_EVENT_ATTRIBUTES = 3,
    SPAN_STATUS_MESSAGE = 2,
    SPAN_STATUS_CODE = 3,

    SPAN_KIND_SERVER = 2,
    SPAN_STATUS_ERROR = 2,
};

#define METHOD "tools/call"
#define NANOSECONDS_PER_MS UINT64_C(1000000)

struct failure {
    const char *type;
    const char *message;
};

/* The ways in which a call ends badly, by the `outcome` of its last record. */
static const struct {
    const char *event;
    const char *outcome;
    struct failure failure;
} failures[] = {
    {"call.end", "error", {"tool_error", "The call ended with an error."}},
    {"call.end", "stopped", {"stopped", "forkfence stopped the call."}},
    {"call.end", "cancelled", {"cancelled", "The client cancelled the call."}},
    {"call.end", "unanswered", {"unanswered", "The call got no answer."}},
    {"approval", "denied", {"denied", "An operator denied the call."}},
    {"approval", "timeout", {"denied", "Nobody approved the call in time."}},
    {"approval", "cancelled", {"cancelled", "The call was cancelled while it awaited approval."}},
};

/* A copy of a member's text, cut to the length of an attribute, or NULL if it is empty or no string. */
static char *short_text(const struct record *record, const char *member)
{
    CLEANUP(freep) char *text = record_text(record, member);

    return *text ? text_copy_fitting(text, ATTRIBUTE_MAX_BYTES) : NULL;
}

static void copy_member(struct buffer *out, const char *key, const struct record *record, const char *member)
{
    attributes_add_json(out, SPAN_ATTRIBUTES, key, record_get(record, member));
}

/* The convention wants a string, also where the client has sent a number. */
static void add_request_id(struct buffer *out, const struct record *record)
{
    struct json id = record_get(record, "request_id");
    CLEANUP(freep) char *digits = json_type(id) == JSON_NUMBER ? memory_copy_n(id.start, id.length) : NULL;

    if (digits)
        attributes_add_text(out, SPAN_ATTRIBUTES, "jsonrpc.request.id", digits);
    else
        attributes_add_json(out, SPAN_ATTRIBUTES, "jsonrpc.request.id", id);
}

static void add_origin(struct buffer *out, const struct audit_context *context, const struct record *record)
{
    int64_t owner = audit_context_owner(context, record);
    char party[RECORD_ID_SIZE];

    record_read_id(record_get(record, "party"), party);
    attributes_add_text(out, SPAN_ATTRIBUTES, "mcp.method.name", METHOD);
    attributes_add_text(out, SPAN_ATTRIBUTES, "gen_ai.operation.name", "execute_tool");
    attributes_add_text(out, SPAN_ATTRIBUTES, "mcp.session.id", *party ? party : record->session);
    add_request_id(out, record);
    attributes_add_text(out, SPAN_ATTRIBUTES, "forkfence.call", record->call);
    attributes_add_text(out, SPAN_ATTRIBUTES, "forkfence.session", record->session);
    if (context->session)
        attributes_add_text(out, SPAN_ATTRIBUTES, "forkfence.name", context->session->name);
    else
        copy_member(out, "forkfence.name", record, "name");
    /* A call.start with a party has a grant of its own. */
    if (context->session && !*party && *context->session->grant)
        attributes_add_text(out, SPAN_ATTRIBUTES, "forkfence.grant", context->session->grant);
    if (context->session && context->session->observe)
        attributes_add_json(out, SPAN_ATTRIBUTES, "forkfence.observe", json_from_text("true"));
    if (owner >= 0)
        attributes_add_integer(out, SPAN_ATTRIBUTES, "forkfence.owner", owner);
    copy_member(out, "k8s.namespace.name", record, "namespace");
    copy_member(out, "k8s.pod.name", record, "pod");
    copy_member(out, "k8s.container.name", record, "pod_container");
}

struct span *span_new(const struct audit_context *context, const struct record *record)
{
    struct span *span = memory_new(1, sizeof(*span));

    memcpy(span->call, record->call, sizeof(span->call));
    memcpy(span->session, record->session, sizeof(span->session));
    span->started = record->time;
    span->tool = short_text(record, "tool");
    add_origin(&span->origin, context, record);
    return span;
}

void span_free(struct span *span)
{
    if (!span)
        return;
    free(span->tool);
    free(span->stop_message);
    buffer_release(&span->origin);
    buffer_release(&span->decision);
    buffer_release(&span->events);
    buffer_release(&span->stop);
    free(span);
}

size_t span_size(const struct span *span)
{
    return sizeof(*span) + strlen(span->tool ?: "") + strlen(span->stop_message ?: "") +
           span->origin.capacity + span->decision.capacity + span->events.capacity + span->stop.capacity;
}

static void note_limit(struct span *span, const struct record *record)
{
    CLEANUP(freep) char *limit = short_text(record, "limit");

    span->stop_type = "limit";
    span->stop_message = short_text(record, "message")
                             ?: memory_format("The call reached its limit on %s.", limit ?: "a resource");
    copy_member(&span->stop, "forkfence.limit", record, "limit");
    copy_member(&span->stop, "forkfence.max", record, "max");
    copy_member(&span->stop, "forkfence.level", record, "level");
}

void span_update(struct span *span, const struct record *record)
{
    (void)traceparent_read_json(&span->parent, record_get(record, "traceparent"));
    if (record_is(record, "call.start")) {
        buffer_resize(&span->decision, 0);
        attributes_add_record(&span->decision, SPAN_ATTRIBUTES, record);
    } else if (!span->stop_type && record_is(record, "limit") && record_says(record, "action", "kill")) {
        note_limit(span, record);
    } else if (!span->stop_type && record_is(record, "kill")) {
        span->stop_type = "killed";
        span->stop_message = memory_copy("An operator stopped the call.");
    }
}

void span_add_event(struct span *span, const struct record *record)
{
    CLEANUP(buffer_release) struct buffer event = {0};

    if (span->event_count >=
        (text_starts_with(record->event, "process.") ? SPAN_MAX_PROCESS_EVENTS : SPAN_MAX_EVENTS)) {
        span->dropped_events += span->dropped_events < UINT32_MAX;
        return;
    }
    span->event_count++;
    protobuf_add_fixed64(&event, SPAN_EVENT_TIME, (uint64_t)record->time * NANOSECONDS_PER_MS);
    protobuf_add_string(&event, SPAN_EVENT_NAME, record->event, strlen(record->event));
    attributes_add_record(&event, SPAN_EVENT_ATTRIBUTES, record);
    protobuf_add_message(&span->events, SPAN_EVENTS, &event);
}

/* Eight bytes of an id. The keys are fixed, so that a call has the same ids whenever it is sent. */
static uint64_t derive_id(const char *call, uint64_t part)
{
    return htobe64(hash_keyed((const uint64_t[]){part, 0}, call, strlen(call)) ?: 1);
}

static uint64_t read_id(const char *hex)
{
    char digits[SPAN_ID_DIGITS + 1] = "";

    memcpy(digits, hex, SPAN_ID_DIGITS);
    return htobe64(strtoull(digits, NULL, 16));
}

static void add_ids(const struct span *span, struct buffer *message)
{
    const char *parent = traceparent_text(&span->parent);
    uint64_t trace[] = {derive_id(span->call, 1), derive_id(span->call, 2)};
    uint64_t own = derive_id(span->call, 0);

    if (parent) {
        uint64_t parent_id = read_id(parent + SPAN_ID_OFFSET);

        trace[0] = read_id(parent + TRACE_ID_OFFSET);
        trace[1] = read_id(parent + TRACE_ID_OFFSET + TRACE_ID_DIGITS / 2);
        protobuf_add_bytes(message, SPAN_PARENT_ID, &parent_id, sizeof(parent_id));
    }
    protobuf_add_bytes(message, SPAN_TRACE_ID, trace, sizeof(trace));
    protobuf_add_bytes(message, SPAN_ID, &own, sizeof(own));
}

/* A call that waited for room, or that a tap has reported late, began before its call.start was written. */
static void add_times(const struct span *span, const struct record *last, struct buffer *message)
{
    int64_t held_ms = record_integer(last, "waited_ms", 0) - record_integer(last, "paused_ms", 0);
    int64_t began = last->time - record_integer(last, "duration_ms", 0) - MAX(held_ms, 0);

    protobuf_add_fixed64(message, SPAN_START_TIME,
                         (uint64_t)MAX(MIN(span->started, began), 0) * NANOSECONDS_PER_MS);
    protobuf_add_fixed64(message, SPAN_END_TIME, (uint64_t)last->time * NANOSECONDS_PER_MS);
}

static void add_failure(struct buffer *message, struct failure failure)
{
    CLEANUP(buffer_release) struct buffer status = {0};

    attributes_add_text(message, SPAN_ATTRIBUTES, "error.type", failure.type);
    protobuf_add_string(&status, SPAN_STATUS_MESSAGE, failure.message, strlen(failure.message));
    protobuf_add_varint(&status, SPAN_STATUS_CODE, SPAN_STATUS_ERROR);
    protobuf_add_message(message, SPAN_STATUS, &status);
}

static void add_outcome(const struct span *span, const struct record *last, struct buffer *message)
{
    bool is_own = text_equal(last->call, span->call);
    bool has_ended = is_own && record_is(last, "call.end");

    if (has_ended)
        attributes_add_record(message, SPAN_ATTRIBUTES, last);
    if (is_own && record_is(last, "call.start")) {
        CLEANUP(freep) char *rule = short_text(last, "rule");
        CLEANUP(freep) char *text = memory_format("The call was denied by %s.", rule ?: "the policy");

        add_failure(message, (struct failure){"denied", text});
        return;
    }
    if (span->stop_type && (!has_ended || record_says(last, "outcome", "stopped"))) {
        buffer_add(message, buffer_text(&span->stop), span->stop.length);
        add_failure(message, (struct failure){span->stop_type, span->stop_message});
        return;
    }
    for (size_t i = 0; is_own && i < ARRAY_SIZE(failures); i++) {
        if (record_is(last, failures[i].event) && record_says(last, "outcome", failures[i].outcome)) {
            add_failure(message, failures[i].failure);
            return;
        }
    }
    if (!has_ended)
        add_failure(message,
                    (struct failure){"unfinished", "The audit log does not say how the call ended."});
}

void span_encode(const struct span *span, const struct record *last, struct buffer *message)
{
    CLEANUP(freep) char *name = span->tool ? memory_format(METHOD " %s", span->tool) : memory_copy(METHOD);

    add_ids(span, message);
    protobuf_add_string(message, SPAN_NAME, name, strlen(name));
    protobuf_add_varint(message, SPAN_KIND, SPAN_KIND_SERVER);
    add_times(span, last, message);
    if (span->tool)
        attributes_add_text(message, SPAN_ATTRIBUTES, "gen_ai.tool.name", span->tool);
    buffer_add(message, buffer_text(&span->origin), span->origin.length);
    buffer_add(message, buffer_text(&span->decision), span->decision.length);
    add_outcome(span, last, message);
    buffer_add(message, buffer_text(&span->events), span->events.length);
    protobuf_add_varint(message, SPAN_DROPPED_EVENTS, span->dropped_events);
}
