#include "transport/proxy_upstream/forward.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "mcp/json_lenient.h"
#include "mcp/reply.h"
#include "transport/proxy/response.h"

enum {
    MAX_UNDELIVERED_BYTES = 64 << 10,
    MAX_RESUMPTIONS = 3,
    LONG_MESSAGE_BYTES = 256 << 10,
    /* Once the unfinished messages of an MCP session come to this, its long ones are read one at a time. */
    MAX_PARTIAL_BYTES = 16 << 20,
};

struct proxied_request {
    struct proxied_session *parent;
    struct http_request *incoming;    /* from the client */
    struct upstream_request *request; /* to the upstream */
    /* A response that is not a stream is kept until the upstream request has ended. */
    int status; /* 0 if there is none */
    char *type;
    struct buffer answer;
    bool challenged; /* the upstream's OAuth challenge has been added to the response */
    int resumptions;
};

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcasecmp(name, *names) != 0)
        names++;
    return *names;
}

/* The list leaves out the client's cookies and credentials, and what it says of where it comes from. */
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

static void begin_stream(struct proxied_request *proxied)
{
    struct exchange *exchange = proxied->incoming->exchange;
    struct buffer *undelivered_events = &proxied->parent->undelivered_events;

    if (exchange->begun)
        return;
    response_begin_events(exchange);
    if (proxied->incoming->verb == HTTP_REQUEST_GET) {
        response_write_formatted(exchange, undelivered_events);
        buffer_release(undelivered_events);
    }
}

void proxied_request_keep_undelivered(struct upstream_session *session, const char *bytes, size_t length)
{
    struct proxied_session *parent = session->owner;
    struct json text = lenient_trim(bytes, length);
    const struct upstream_request *request;

    if (!session->id || lenient_member(text, "method").length)
        return;
    TAILQ_FOREACH(request, &session->requests, entry) {
        const struct http_request *incoming =
            request->owner ? ((struct proxied_request *)request->owner)->incoming : NULL;

        if (incoming && incoming->verb == HTTP_REQUEST_GET && incoming->exchange->begun &&
            !incoming->exchange->gone) {
            response_write_event(incoming->exchange, NULL, text);
            return;
        }
    }
    if (parent->undelivered_events.length + length <= MAX_UNDELIVERED_BYTES)
        sse_add_event(&parent->undelivered_events, &(struct sse_event){0}, text.start, text.length);
}

static void on_head(struct upstream_request *request, const struct response_reader *reader)
{
    static const char *const passed[] = {"Allow", "Retry-After", NULL};
    struct proxied_request *proxied = request->owner;
    struct exchange *exchange = proxied->incoming->exchange;
    struct mcp_session *mcp_session = &proxied->parent->mcp_session;
    const struct evkeyval *header;

    if (exchange->begun)
        return;
    if (request->kind == UPSTREAM_MESSAGE_INITIALIZE && request->session->id && !mcp_session->id &&
        !mcp_session->ending)
        (void)mcp_session_name(mcp_session, NULL);
    if (mcp_session->id && evhttp_find_header(&reader->response->headers, UPSTREAM_SESSION_HEADER))
        exchange_add_header(exchange, PROXY_SESSION_HEADER, mcp_session->id);
    TAILQ_FOREACH(header, &reader->response->headers, next) {
        if (is_among(header->key, passed))
            exchange_add_header(exchange, header->key, header->value);
    }
    proxied->challenged =
        oauth_relay_pass_challenge(proxied->parent->oauth_relay, reader->response, exchange);
    if (response_reader_is_stream(reader))
        begin_stream(proxied);
}

static void keep_answer(struct proxied_request *proxied, int status, const char *type, struct json text)
{
    proxied->status = status;
    free(proxied->type);
    proxied->type = type ? memory_copy(type) : NULL;
    buffer_resize(&proxied->answer, 0);
    buffer_add(&proxied->answer, text.start, text.length);
}

/* The client would take a redirect, or a 401 that it cannot act on, to be about the proxy. */
static bool is_misleading(const struct proxied_request *proxied, int status)
{
    return (status == STATUS_UNAUTHORIZED && !proxied->challenged) || status / 100 == 3;
}

static void deliver_own_message(struct proxied_request *proxied, struct json text)
{
    const struct upstream_request *request = proxied->request;
    struct exchange *exchange = proxied->incoming->exchange;
    bool is_batch = lenient_opens(text, '[');
    bool is_notification = !is_batch && lenient_member(text, "method").length;
    int status = request->failure || request->status              ? STATUS_BAD_GATEWAY
                 : lenient_opens(lenient_member(text, "id"), 'n') ? STATUS_BAD_REQUEST
                                                                  : STATUS_OK;

    if (is_notification && http_request_takes_stream(proxied->incoming))
        begin_stream(proxied);
    if (exchange->begun)
        response_write_event(exchange, NULL, text);
    else if (!is_notification && !proxied->challenged && (is_batch || proxied->status < STATUS_BAD_REQUEST))
        keep_answer(proxied, is_batch ? STATUS_OK : status, RESPONSE_JSON_TYPE, text);
}

static void on_deliver(struct upstream_request *request, const struct response_reader *reader,
                       const char *bytes, size_t length)
{
    struct proxied_request *proxied = request->owner;
    struct exchange *exchange = proxied->incoming->exchange;
    struct json text = bytes ? lenient_trim(bytes, length) : (struct json){0};

    if (request->kind == UPSTREAM_MESSAGE_INITIALIZE && request->session->version &&
        !proxied->parent->mcp_session.version)
        proxied->parent->mcp_session.version = memory_copy(request->session->version);
    task_owners_observe(proxied->parent->task_owners, proxied->incoming->grant, text);
    if (!reader)
        deliver_own_message(proxied, text);
    else if (response_reader_is_stream(reader))
        response_write_event(exchange, &reader->sse.event,
                             bytes || !reader->sse.event.has_id ? text : (struct json){"", 0});
    else if (exchange->begun && response_reader_holds_message(reader, text))
        response_write_event(exchange, NULL, text);
    else if (!proxied->answer.length && !is_misleading(proxied, reader->response->status))
        keep_answer(proxied, reader->response->status,
                    evhttp_find_header(&reader->response->headers, "Content-Type"),
                    (struct json){bytes, length});
}

/* The bytes that have come of messages that are not yet whole. */
static size_t partial_size(const struct upstream_request *request)
{
    const struct response_reader *reader;
    size_t size = 0;

    TAILQ_FOREACH(reader, &request->readers, entry) {
        if (!reader->finished && reader->sse.state == SSE_PARTIAL)
            size += reader->body.length + reader->sse.size;
    }
    return size;
}

/* If long replies were read side by side, all would be in memory before the proxy could notice that the
 * client does not read the first. So the longest is finished first. */
static bool must_wait_for_longer(const struct upstream_request *request, size_t own)
{
    const struct upstream_request *other;
    size_t total = 0;
    bool has_longer = false;

    TAILQ_FOREACH(other, &request->session->requests, entry) {
        size_t size = partial_size(other);

        total += size;
        has_longer |= size > own;
    }
    return has_longer && total > MAX_PARTIAL_BYTES;
}

static bool is_full(struct upstream_request *request)
{
    const struct proxied_request *proxied = request->owner;
    size_t size = partial_size(request);

    if (size > LONG_MESSAGE_BYTES &&
        (mcp_session_is_backed_up(&proxied->parent->mcp_session) || must_wait_for_longer(request, size))) {
        evtimer_add(request->wake, CLOCK_DELAY(MCP_SESSION_BACKED_UP_INTERVAL_MS));
        return true;
    }
    return exchange_is_full(proxied->incoming->exchange);
}

static void send_answer(const struct proxied_request *proxied)
{
    const struct upstream_request *request = proxied->request;
    struct exchange *exchange = proxied->incoming->exchange;

    if (exchange->begun || exchange->gone)
        exchange_end(exchange);
    else if (proxied->status)
        exchange_reply(exchange, proxied->status, proxied->type, proxied->answer.data,
                       proxied->answer.length);
    else if (request->failure)
        exchange_refuse(exchange, STATUS_BAD_GATEWAY, "%s", request->failure);
    else if (is_misleading(proxied, request->status))
        exchange_refuse(exchange, STATUS_BAD_GATEWAY, "the upstream answered with HTTP %d", request->status);
    else
        response_end(exchange);
}

static void finish(struct proxied_request *proxied)
{
    struct proxied_session *parent = proxied->parent;

    send_answer(proxied);
    upstream_request_detach(proxied->request);
    buffer_release(&proxied->answer);
    free(proxied->type);
    free(proxied);
    if (parent->upstream.expired || (!parent->shared && !parent->mcp_session.id))
        mcp_session_end(&parent->mcp_session);
}

/* If the upstream ended the stream, resuming it is left to the client. If the stream broke, the proxy tries
 * to resume it, because a client that failed to do so would never learn the cause. */
static void on_ended(struct upstream_request *request)
{
    struct proxied_request *proxied = request->owner;

    if (request->failure && upstream_request_awaits_reply(request) &&
        proxied->resumptions++ < MAX_RESUMPTIONS) {
        evhttp_clear_headers(&request->headers);
        upstream_request_fetch(request, "GET");
        return;
    }
    if (request->failure)
        upstream_request_fail(request, request->failure);
    finish(proxied);
}

static void on_taken(struct upstream_request *request)
{
    exchange_drop_body(((struct proxied_request *)request->owner)->incoming->exchange);
}

static void on_idle(struct upstream_request *request)
{
    struct proxied_request *proxied = request->owner;

    if (!proxied->incoming->exchange->gone)
        return;
    if (proxied->incoming->modern)
        upstream_request_cancel(request);
    finish(proxied);
}

static void on_exchange_changed(void *request)
{
    upstream_request_wake(request);
}

static const struct upstream_request_handlers handlers = {on_head,  on_deliver, is_full,
                                                          on_taken, on_ended,   on_idle};

/* The gate reads on when a client leaves a stream. If the client now resumes it, the gate must let go,
 * because the upstream may allow only one reader. */
static void park_abandoned_stream(struct proxied_session *parent, const char *last_event_id)
{
    struct upstream_request *request;

    TAILQ_FOREACH(request, &parent->upstream.requests, entry) {
        if (!request->owner && request->last_event_id && text_equal(request->last_event_id, last_event_id))
            upstream_request_park(request);
    }
}

void proxied_request_start(struct proxied_session *parent, struct http_request *incoming)
{
    struct proxied_request *proxied = memory_new(1, sizeof(*proxied));
    struct upstream_request *request = upstream_request_new(&parent->upstream, &handlers, proxied);
    struct exchange *exchange = incoming->exchange;
    const char *last_event_id = exchange_header(exchange, "Last-Event-ID");

    *proxied = (struct proxied_request){.parent = parent, .incoming = incoming, .request = request};
    exchange->changed = on_exchange_changed;
    exchange->owner = request;
    request->route.scope = parent->shared ? ++parent->last_scope : 0;
    request->route.traceparent = http_request_traceparent(incoming);
    pass_request_headers(exchange, &request->headers);
    request->authorization = incoming->authorization ? memory_copy(incoming->authorization) : NULL;
    if (last_event_id && parent->upstream.id)
        park_abandoned_stream(parent, last_event_id);
    if (incoming->verb == HTTP_REQUEST_POST)
        upstream_request_post(request, exchange->body.data, exchange->body.length);
    else
        upstream_request_fetch(request, incoming->verb == HTTP_REQUEST_GET ? "GET" : "DELETE");
}
