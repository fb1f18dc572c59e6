#include "transport/proxy_upstream/forward.h"

#include <event2/http.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "mcp/json_lenient.h"
#include "mcp/reply.h"

enum {
    MAX_UNDELIVERED_BYTES = 64 << 10,
    MAX_RESUMPTIONS = 3,
    LONG_MESSAGE_BYTES = 256 << 10,
    MAX_PARTIAL_BYTES =
        16 << 20, /* of one MCP session's long messages, past which they are read one at a time */
};

struct proxied_request {
    struct proxied_session *proxied_session;
    struct http_request *request;
    struct upstream_request *upstream_request;
    int status; /* of a whole answer that waits for the upstream request's end, or 0 */
    char *type;
    struct buffer answer;
    int resumptions;
};

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcasecmp(name, *names) != 0)
        names++;
    return *names;
}

/* Never the client's credentials, nor what it says of where it comes from. */
static void pass_request_headers(const struct exchange *exchange, struct evkeyvalq *headers)
{
    static const char *const passed[] = {"Accept",        "Mcp-Method",  "Mcp-Name",   PROXY_VERSION_HEADER,
                                         "Last-Event-ID", "traceparent", "tracestate", NULL};

    for (const struct field *field = exchange->fields; field && field->name; field++) {
        if (is_among(field->name, passed) ||
            strncasecmp(field->name, "Mcp-Param-", strlen("Mcp-Param-")) == 0)
            evhttp_add_header(headers, field->name, field->value);
    }
    if (!exchange_header(exchange, "Accept"))
        evhttp_add_header(headers, "Accept", "*/*");
}

static void write_event(struct exchange *exchange, const struct sse_event *event, struct json text)
{
    CLEANUP(buffer_release) struct buffer out = {0};

    sse_add_event(&out, event ?: &(struct sse_event){0}, text.start, text.length);
    exchange_write(exchange, out.data, out.length);
}

static void begin_stream(struct proxied_request *proxied_request)
{
    struct exchange *exchange = proxied_request->request->exchange;
    struct buffer *undelivered_events = &proxied_request->proxied_session->undelivered_events;

    if (exchange->begun)
        return;
    exchange_add_header(exchange, "Cache-Control", "no-cache, no-transform");
    exchange_add_header(exchange, "X-Accel-Buffering", "no");
    exchange_begin(exchange, STATUS_OK, "text/event-stream");
    if (proxied_request->request->verb == HTTP_REQUEST_GET) {
        exchange_write(exchange, undelivered_events->data, undelivered_events->length);
        buffer_release(undelivered_events);
    }
}

void proxied_request_keep_undelivered(struct upstream *upstream, const char *bytes, size_t length)
{
    struct proxied_session *proxied_session = upstream->owner;
    struct json text = lenient_trim(bytes, length);
    const struct upstream_request *upstream_request;

    if (!upstream->session_id || lenient_member(text, "method").length)
        return;
    LIST_FOREACH(upstream_request, &upstream->upstream_requests, entry) {
        const struct http_request *request =
            upstream_request->owner ? ((struct proxied_request *)upstream_request->owner)->request : NULL;

        if (request && request->verb == HTTP_REQUEST_GET && request->exchange->begun &&
            !request->exchange->gone) {
            write_event(request->exchange, NULL, text);
            return;
        }
    }
    if (proxied_session->undelivered_events.length + length <= MAX_UNDELIVERED_BYTES)
        sse_add_event(&proxied_session->undelivered_events, &(struct sse_event){0}, text.start, text.length);
}

static void on_head(struct upstream_request *upstream_request, const struct reader *reader)
{
    static const char *const passed[] = {"Allow", "Retry-After", NULL};
    struct proxied_request *proxied_request = upstream_request->owner;
    struct exchange *exchange = proxied_request->request->exchange;
    struct mcp_session *mcp_session = &proxied_request->proxied_session->mcp_session;
    const struct evkeyval *header;

    if (exchange->begun)
        return;
    if (upstream_request->initializes && upstream_request->upstream->session_id && !mcp_session->id &&
        !mcp_session->ending)
        (void)mcp_session_name(mcp_session, NULL);
    if (mcp_session->id && evhttp_find_header(&reader->fetch->headers, UPSTREAM_SESSION_SESSION_HEADER))
        exchange_add_header(exchange, PROXY_SESSION_HEADER, mcp_session->id);
    TAILQ_FOREACH(header, &reader->fetch->headers, next) {
        if (is_among(header->key, passed))
            exchange_add_header(exchange, header->key, header->value);
    }
    if (response_reader_is_stream(reader))
        begin_stream(proxied_request);
}

static void keep_answer(struct proxied_request *proxied_request, int status, const char *type,
                        struct json text)
{
    proxied_request->status = status;
    free(proxied_request->type);
    proxied_request->type = type ? memory_copy(type) : NULL;
    buffer_resize(&proxied_request->answer, 0);
    buffer_add(&proxied_request->answer, text.start, text.length);
}

/* The client would take such an answer to be about the proxy. */
static bool is_misleading(int status)
{
    return status == STATUS_UNAUTHORIZED || status / 100 == 3;
}

static void take_own(struct proxied_request *proxied_request, struct json text)
{
    const struct upstream_request *upstream_request = proxied_request->upstream_request;
    struct exchange *exchange = proxied_request->request->exchange;
    bool is_batch = lenient_opens(text, '[');
    bool is_get_stream = !is_batch && lenient_member(text, "method").length;
    int status = upstream_request->failure || upstream_request->status ? STATUS_BAD_GATEWAY
                 : lenient_opens(lenient_member(text, "id"), 'n')      ? STATUS_BAD_REQUEST
                                                                       : STATUS_OK;

    if (is_get_stream && http_request_takes_stream(proxied_request->request))
        begin_stream(proxied_request);
    if (exchange->begun)
        write_event(exchange, NULL, text);
    else if (!is_get_stream && (is_batch || proxied_request->status < STATUS_BAD_REQUEST))
        keep_answer(proxied_request, is_batch ? STATUS_OK : status, "application/json", text);
}

static void on_deliver(struct upstream_request *upstream_request, const struct reader *reader,
                       const char *bytes, size_t length)
{
    struct proxied_request *proxied_request = upstream_request->owner;
    struct exchange *exchange = proxied_request->request->exchange;
    struct json text = bytes ? lenient_trim(bytes, length) : (struct json){0};

    if (upstream_request->initializes && upstream_request->upstream->version &&
        !proxied_request->proxied_session->mcp_session.version)
        proxied_request->proxied_session->mcp_session.version =
            memory_copy(upstream_request->upstream->version);
    task_owners_hear(proxied_request->proxied_session->task_owners, proxied_request->request->grant, text);
    if (!reader)
        take_own(proxied_request, text);
    else if (response_reader_is_stream(reader))
        write_event(exchange, &reader->sse.event,
                    bytes || !reader->sse.event.has_id ? text : (struct json){"", 0});
    else if (exchange->begun && response_reader_holds_message(reader, text))
        write_event(exchange, NULL, text);
    else if (!proxied_request->answer.length && !is_misleading(reader->fetch->status))
        keep_answer(proxied_request, reader->fetch->status,
                    evhttp_find_header(&reader->fetch->headers, "Content-Type"),
                    (struct json){bytes, length});
}

/* The bytes that have come of messages that are not yet whole. */
static size_t partial_size(const struct upstream_request *upstream_request)
{
    const struct reader *reader;
    size_t size = 0;

    TAILQ_FOREACH(reader, &upstream_request->readers, entry) {
        if (!reader->finished && reader->sse.state == SSE_PARTIAL)
            size += reader->body.length + reader->sse.size;
    }
    return size;
}

/* Replies that were read side by side would all be in memory before the first was found to lie unread. */
static bool must_wait_for_longer(const struct upstream_request *upstream_request, size_t own)
{
    const struct upstream_request *other;
    size_t total = 0;
    bool has_longer = false;

    LIST_FOREACH(other, &upstream_request->upstream->upstream_requests, entry) {
        size_t size = partial_size(other);

        total += size;
        has_longer |= size > own;
    }
    return has_longer && total > MAX_PARTIAL_BYTES;
}

static bool is_full(struct upstream_request *upstream_request)
{
    const struct proxied_request *proxied_request = upstream_request->owner;
    size_t size = partial_size(upstream_request);

    if (size > LONG_MESSAGE_BYTES &&
        (mcp_session_is_backed_up(&proxied_request->proxied_session->mcp_session) ||
         must_wait_for_longer(upstream_request, size))) {
        evtimer_add(upstream_request->wake, CLOCK_DELAY(MCP_SESSION_BACKED_UP_INTERVAL_MS));
        return true;
    }
    return exchange_is_full(proxied_request->request->exchange);
}

static void answer(const struct proxied_request *proxied_request)
{
    const struct upstream_request *upstream_request = proxied_request->upstream_request;
    struct exchange *exchange = proxied_request->request->exchange;

    if (exchange->begun || exchange->gone)
        exchange_end(exchange);
    else if (proxied_request->status)
        exchange_reply(exchange, proxied_request->status, proxied_request->type, proxied_request->answer.data,
                       proxied_request->answer.length);
    else if (upstream_request->failure)
        exchange_refuse(exchange, STATUS_BAD_GATEWAY, "%s", upstream_request->failure);
    else if (is_misleading(upstream_request->status))
        exchange_refuse(exchange, STATUS_BAD_GATEWAY, "the upstream answered with HTTP %d",
                        upstream_request->status);
    else
        exchange_reply(exchange, STATUS_ACCEPTED, NULL, "", 0);
}

static void finish(struct proxied_request *proxied_request)
{
    struct proxied_session *proxied_session = proxied_request->proxied_session;

    answer(proxied_request);
    upstream_request_detach(proxied_request->upstream_request);
    buffer_release(&proxied_request->answer);
    free(proxied_request->type);
    free(proxied_request);
    if (proxied_session->upstream.expired || (!proxied_session->shared && !proxied_session->mcp_session.id))
        mcp_session_end(&proxied_session->mcp_session);
}

/* A stream that the upstream ended is the client's to resume. One that broke is tried here, because a client
 * that could not resume it would never learn why. */
static void on_ended(struct upstream_request *upstream_request)
{
    struct proxied_request *proxied_request = upstream_request->owner;

    if (upstream_request->failure && upstream_request_awaits_reply(upstream_request) &&
        proxied_request->resumptions++ < MAX_RESUMPTIONS) {
        evhttp_clear_headers(&upstream_request->headers);
        upstream_request_fetch(upstream_request, "GET");
        return;
    }
    if (upstream_request->failure)
        upstream_request_fail(upstream_request, upstream_request->failure);
    finish(proxied_request);
}

static void on_taken(struct upstream_request *upstream_request)
{
    exchange_drop_body(((struct proxied_request *)upstream_request->owner)->request->exchange);
}

static void on_idle(struct upstream_request *upstream_request)
{
    struct proxied_request *proxied_request = upstream_request->owner;

    if (!proxied_request->request->exchange->gone)
        return;
    if (proxied_request->request->modern)
        upstream_request_cancel(upstream_request);
    finish(proxied_request);
}

static void on_exchange(void *upstream_request)
{
    upstream_request_wake(upstream_request);
}

static const struct upstream_request_handlers handlers = {on_head,  on_deliver, is_full,
                                                          on_taken, on_ended,   on_idle};

/* The upstream may allow one reader for a stream, and the gate has read on since the client left it. */
static void give_way(struct proxied_session *proxied_session, const char *last_event_id)
{
    struct upstream_request *upstream_request;

    LIST_FOREACH(upstream_request, &proxied_session->upstream.upstream_requests, entry) {
        if (!upstream_request->owner && upstream_request->last_event_id &&
            text_equal(upstream_request->last_event_id, last_event_id))
            upstream_request_park(upstream_request);
    }
}

void proxied_request_start(struct proxied_session *proxied_session, struct http_request *request)
{
    struct proxied_request *proxied_request = memory_new(1, sizeof(*proxied_request));
    struct upstream_request *upstream_request =
        upstream_request_new(&proxied_session->upstream, &handlers, proxied_request);
    struct exchange *exchange = request->exchange;
    const char *last_event_id = exchange_header(exchange, "Last-Event-ID");

    *proxied_request = (struct proxied_request){
        .proxied_session = proxied_session, .request = request, .upstream_request = upstream_request};
    exchange->changed = on_exchange;
    exchange->owner = upstream_request;
    upstream_request->route.scope = proxied_session->shared ? ++proxied_session->last_scope : 0;
    pass_request_headers(exchange, &upstream_request->headers);
    if (proxied_session->upstream.session_id)
        evhttp_add_header(&upstream_request->headers, UPSTREAM_SESSION_SESSION_HEADER,
                          proxied_session->upstream.session_id);
    if (last_event_id && proxied_session->upstream.session_id)
        give_way(proxied_session, last_event_id);
    if (request->verb == HTTP_REQUEST_POST)
        upstream_request_post(upstream_request, exchange->body.data, exchange->body.length);
    else
        upstream_request_fetch(upstream_request, exchange->method);
}
