#include "transport/tap/streams.h"

#include <string.h>

#include "http/parser.h"

enum {
    FIRST_FINAL_STATUS = 200, /* a lower status, such as 100 Continue, is followed by another response */
};

enum body_format {
    BODY_UNKNOWN,
    BODY_JSON,
    BODY_LINES,
};

/* One direction of a stream, while it is within a message. */
struct flow {
    struct streams *streams;
    struct direction direction;
    bool in_http;
    bool between_messages; /* an HTTP message has ended, and no other has begun */
    enum body_format body;
    struct http1_parser *parser; /* NULL until the flow has carried HTTP */
    struct buffer text;
};

static bool starts_with(const char *bytes, size_t length, const char *prefix)
{
    return length >= strlen(prefix) && memcmp(bytes, prefix, strlen(prefix)) == 0;
}

static void drop_text(struct flow *flow)
{
    flow->streams->held -= flow->text.length;
    buffer_release(&flow->text);
    flow->text = (struct buffer){0};
}

static void flow_free(void *pointer)
{
    struct flow *flow = pointer;

    if (!flow)
        return;
    drop_text(flow);
    http1_parser_free(flow->parser);
    free(flow);
}

static void keep(struct flow *flow, const char *bytes, size_t length)
{
    struct streams *streams = flow->streams;

    /* Streams that the server has closed would otherwise keep their bytes for ever. The reset does not free
     * this flow, because streams_feed() has taken it out of the table. */
    if (streams->held + length > STREAMS_MAX_HELD) {
        streams_reset(streams);
        streams->handlers->gap(streams->context);
    }
    if (flow->text.length + length > STREAMS_MAX_MESSAGE) {
        drop_text(flow);
        flow->body = BODY_LINES;
        streams->handlers->gap(streams->context);
        return;
    }
    buffer_add(&flow->text, bytes, length);
    streams->held += length;
}

/* Text that is not valid JSON is dropped, such as the rest of a message that began before the tap did. */
static void deliver(struct flow *flow)
{
    const struct streams *streams = flow->streams;
    const char *text = buffer_text(&flow->text);
    size_t skip = starts_with(text, flow->text.length, "data:") ? strlen("data:") : 0;
    bool http = flow->in_http || skip;
    struct json_fault fault;
    struct json value = {0};
    struct json item = {0};

    if (json_scan(text + skip, flow->text.length - skip, JSON_ALLOW_BAD_UTF8, &value, &fault) < 0 ||
        (skip && !flow->direction.written))
        value = (struct json){0};
    if (json_type(value) == JSON_OBJECT)
        streams->handlers->message(streams->context, flow->direction, http, value);
    while (json_type(value) == JSON_ARRAY && json_next_item(value, &item))
        streams->handlers->message(streams->context, flow->direction, http, item);
    drop_text(flow);
}

static void take_lines(struct flow *flow, const char *bytes, size_t length)
{
    for (const char *end = bytes + length; bytes < end;) {
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));
        const char *next = newline ? newline + 1 : end;

        if (flow->text.length || (*bytes && strchr("{[d \t", *bytes)))
            keep(flow, bytes, (size_t)(next - bytes));
        if (newline && flow->text.length)
            deliver(flow);
        bytes = next;
    }
}

static enum http1_action on_begin(void *context)
{
    struct flow *flow = context;

    flow->between_messages = false;
    flow->body = BODY_UNKNOWN;
    return HTTP1_CONTINUE;
}

static enum http1_action on_body(void *context, const char *bytes, size_t length)
{
    struct flow *flow = context;

    for (size_t i = 0; flow->body == BODY_UNKNOWN && i < length; i++) {
        if (!strchr(" \t\r\n", bytes[i]))
            flow->body = bytes[i] == '{' || bytes[i] == '[' ? BODY_JSON : BODY_LINES;
    }
    if (flow->body == BODY_JSON)
        keep(flow, bytes, length);
    else if (flow->body == BODY_LINES)
        take_lines(flow, bytes, length);
    return HTTP1_CONTINUE;
}

static enum http1_action on_end(void *context)
{
    struct flow *flow = context;
    int status = http1_parser_head(flow->parser).status;

    deliver(flow);
    flow->between_messages = true;
    if (flow->direction.written && status >= FIRST_FINAL_STATUS)
        flow->streams->handlers->finished(flow->streams->context, flow->direction.stream, status);
    return HTTP1_CONTINUE;
}

/* Whether the piece begins an HTTP message. Within an unfinished message, its first line must also end in CR
 * LF, and not as a JSON object does. That earlier message is then taken to have been cut short. */
static bool begins_http(const struct flow *flow, const char *bytes, size_t length)
{
    if (!starts_with(bytes, length, flow->direction.written ? "HTTP/1." : "POST "))
        return false;

    const char *newline = memchr(bytes, '\n', length);

    if (!flow->text.length && !flow->in_http)
        return true;
    return newline && newline[-1] == '\r' && newline[-2] != '}' &&
           (!flow->in_http || flow->direction.written);
}

static void take(struct flow *flow, const char *bytes, size_t length)
{
    static const struct http1_handlers handlers = {.begin = on_begin, .body = on_body, .end = on_end};

    if (begins_http(flow, bytes, length)) {
        drop_text(flow);
        http1_parser_free(flow->parser);
        flow->parser =
            http1_parser_new(flow->direction.written ? HTTP1_RESPONSES : HTTP1_REQUESTS, &handlers, flow);
        flow->in_http = true;
    }
    if (!flow->in_http) {
        take_lines(flow, bytes, length);
    } else if (http1_parser_feed(flow->parser, bytes, length) != length || http1_parser_error(flow->parser) ||
               flow->between_messages) {
        drop_text(flow);
        flow->in_http = false;
    }
}

/* Whether the piece begins a TLS record of a handshake or of data, in any version from 1.0 on. */
static bool is_tls(const char *bytes, size_t length)
{
    return length > 5 && (bytes[0] == 0x16 || bytes[0] == 0x17) && bytes[1] == 3 && bytes[2] >= 1 &&
           bytes[2] <= 4;
}

void streams_feed(struct streams *streams, struct direction direction, const char *bytes, size_t length)
{
    struct flow *flow = table_remove(&streams->flows, &direction, sizeof(direction));

    if (!length) {
        flow_free(flow);
        direction.written = true;
        flow_free(table_remove(&streams->flows, &direction, sizeof(direction)));
        streams->handlers->finished(streams->context, direction.stream, 0);
        return;
    }
    if (!flow) {
        streams->saw_tls |= is_tls(bytes, length);
        flow = memory_new(1, sizeof(*flow));
        *flow = (struct flow){.streams = streams, .direction = direction};
    }
    take(flow, bytes, length);
    if (!flow->in_http && !flow->text.length) {
        flow_free(flow);
        return;
    }
    /* The tap does not see the server close a stream, so the flows of such streams pile up until this reset.
     */
    if (streams->flows.count >= STREAMS_MAX_FLOWS) {
        streams_reset(streams);
        streams->handlers->gap(streams->context);
    }
    table_put(&streams->flows, &direction, sizeof(direction), flow);
}

void streams_reset(struct streams *streams)
{
    table_release(&streams->flows, flow_free);
}
