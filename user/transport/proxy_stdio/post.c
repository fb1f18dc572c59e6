#include "transport/proxy_stdio/post.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "mcp/edit.h"
#include "mcp/envelope.h"
#include "mcp/http_headers.h"
#include "mcp/own_reply.h"
#include "mcp/reply.h"
#include "transport/proxy_stdio/id_rewrite.h"

enum {
    RESUMABLE_AFTER_MS = 1000, /* a response then becomes SSE, because only that can be resumed */
    MAX_AWAITING_RESUME = 16,
};

static void to_server(struct route *route, const char *bytes, size_t length, bool has_call)
{
    struct stdio_session *stdio_session = ((struct post *)route)->stdio_session;

    server_stdin_write(&stdio_session->server.input, bytes, length, has_call);
    stdio_session_wake(stdio_session);
}

static void to_client(struct route *route, const char *bytes, size_t length, bool own)
{
    struct json text = lenient_trim(bytes, length);

    (void)own;
    if (!lenient_opens(text, '['))
        post_deliver((struct post *)route, text);
    for (struct json item = {0}; lenient_opens(text, '[') && lenient_next(text, &item);)
        post_deliver((struct post *)route, item);
}

static void client_done(struct route *route)
{
    struct post *post = (struct post *)route;

    post->state = POST_SENT;
    post->stdio_session->post_with_gate = false;
    buffer_release(&post->line);
    if (post->stream.exchange)
        exchange_drop_body(post->stream.exchange);
    stdio_session_wake(post->stdio_session);
}

static void released(struct route *route)
{
    stdio_session_wake(((struct post *)route)->stdio_session);
}

static struct post *post_add(struct stdio_session *stdio_session)
{
    struct post *post = memory_new(1, sizeof(*post));

    post->route = (struct route){to_server, to_client, client_done, .released = released};
    post->stdio_session = stdio_session;
    stream_init(&post->stream, stdio_session->get_stream.all_kept, stdio_session->wake);
    post->stream.resumable = !stdio_session->shared;
    post->stream.number = ++stdio_session->last_post_number;
    TAILQ_INSERT_TAIL(&stdio_session->posts, post, entry);
    stdio_session_wake(stdio_session);
    return post;
}

static void post_free(struct post *post)
{
    TAILQ_REMOVE(&post->stdio_session->posts, post, entry);
    stream_release(&post->stream);
    buffer_release(&post->line);
    buffer_release(&post->id);
    buffer_release(&post->progress_token);
    free(post);
}

void post_new(struct stdio_session *stdio_session, struct http_request *request)
{
    struct post *post = post_add(stdio_session);
    struct buffer *body = &request->exchange->body;
    struct json id = request->message.id;
    struct json token = id_rewrite_request_token(request->value);

    post->route.traceparent = http_request_traceparent(request);
    post->is_batch = request->is_batch;
    post->initializes = request->initializes;
    post->discovers = stdio_session->shared &&
                      lenient_string_is(lenient_member(request->value, "method"), "server/discover");
    post->long_lived = request->long_lived;
    if (id.length)
        buffer_add(&post->id, id.start, id.length);
    if (token.length)
        buffer_add(&post->progress_token, token.start, token.length);
    stream_attach(&post->stream, request, stdio_session->shared ? STREAM_HEARTBEAT_MS : RESUMABLE_AFTER_MS);
    if (!id.length && !post->is_batch) {
        post->stream.takes_events = false;
        evtimer_del(post->stream.timer);
    }
    if (stdio_session->shared && id.length) {
        (void)snprintf(post->server_id, sizeof(post->server_id), "%" PRIu64, post->stream.number);
        id_rewrite_add_request(&post->line, request->value, post->server_id);
        buffer_add_text(&post->line, "\n");
        buffer_release(body);
    } else {
        post->line = *body;
        *body = (struct buffer){0};
    }
}

void post_resume(struct post *post, struct http_request *request, uint64_t after)
{
    CLEANUP(buffer_release) struct buffer answer = {0};

    if (stream_has_lost_end(&post->stream)) {
        own_reply_add_error(
            &answer, edit_span(&post->id), RPC_INTERNAL_ERROR,
            "forkfence: the server replied while the client was away, and the proxy dropped the "
            "reply for lack of room");
        stream_replace_end(&post->stream, edit_span(&answer));
    }
    stream_resume(&post->stream, request, after);
}

void post_give_to_gate(struct post *post)
{
    assert(post->state == POST_QUEUED && !post->stdio_session->post_with_gate);
    post->state = POST_WITH_GATE;
    post->stdio_session->post_with_gate = true;
    gate_from_client(&post->stdio_session->server.gate, &post->route, post->line.data, post->line.length);
}

static int status_of(const struct post *post, const struct reply *reply)
{
    /* A legacy server may exit when it gets `server/discover`, and a client falls back to `initialize` only
     * after a 4xx status. */
    if (post->stdio_session->failing_posts && reply->error.length)
        return post->discovers ? STATUS_BAD_REQUEST : STATUS_BAD_GATEWAY;

    struct json code = lenient_member(reply->error, "code");

    switch (post->stdio_session->shared && code.length ? strtol(code.start, NULL, 10) : 0) {
    case RPC_METHOD_NOT_FOUND:
        return STATUS_NOT_FOUND;
    case RPC_MISSING_CAPABILITY:
    case RPC_UNSUPPORTED_VERSION:
        return STATUS_BAD_REQUEST;
    default:
        return STATUS_OK;
    }
}

static void open_session(struct post *post, bool accepted)
{
    struct mcp_session *mcp_session = &post->stdio_session->mcp_session;

    post->initializes = false;
    if (accepted && post->stream.exchange && mcp_session_name(mcp_session, NULL))
        exchange_add_header(post->stream.exchange, PROXY_SESSION_HEADER, mcp_session->id);
    else
        mcp_session_end(mcp_session);
}

void post_deliver(struct post *post, struct json message)
{
    CLEANUP(buffer_release) struct buffer restored = {0};
    struct reply reply;
    bool is_last = !post->is_batch && reply_read(message, &reply);

    if (*post->server_id) {
        id_rewrite_add_restored(&restored, message, edit_span(&post->id), edit_span(&post->progress_token));
        message = edit_span(&restored);
    }
    if (is_last && post->initializes) {
        CLEANUP(buffer_release) struct buffer version = {0};

        if (lenient_text(lenient_member(reply.result, "protocolVersion"), &version) == 0)
            post->stdio_session->mcp_session.version = buffer_take(&version);
        open_session(post, reply.result.length);
    }
    if (is_last)
        stream_reply(&post->stream, status_of(post, &reply), message);
    else
        stream_send(&post->stream, message);
    stdio_session_wake(post->stdio_session);
}

/* The gate keeps a request that it has answered, to drop the server's late reply. */
static bool awaits_replies(const struct post *post)
{
    const struct request *request;

    LIST_FOREACH(request, &post->route.requests, route_entry) {
        if (request->state != REQUEST_ABANDONED)
            return true;
    }
    return false;
}

static void cancel(const struct post *post)
{
    struct post *notice = post_add(post->stdio_session);
    CLEANUP(freep)
    char *params =
        memory_format("{\"requestId\":%s,\"reason\":\"the client has disconnected\"}", post->server_id);

    notice->internal = true;
    envelope_add_notification(&notice->line, "notifications/cancelled", params);
    buffer_add_text(&notice->line, "\n");
}

/* Closes its stream if no reply is awaited. Returns whether the gate no longer needs the post. */
static bool settle(struct post *post)
{
    struct stream *stream = &post->stream;
    bool client_left = !stream->exchange && !stream->closed && !post->internal;

    if (client_left && post->initializes)
        open_session(post, false);
    if (post->state != POST_SENT)
        return post->state == POST_QUEUED && client_left;
    if (!awaits_replies(post)) {
        stream_close(stream);
    } else if (client_left && *post->server_id) {
        stream_close(stream);
        cancel(post);
    }
    return LIST_EMPTY(&post->route.requests);
}

void post_settle_all(struct stdio_session *stdio_session)
{
    size_t awaiting_resume = 0;

    for (struct post *post = TAILQ_LAST(&stdio_session->posts, post_list), *older; post; post = older) {
        older = TAILQ_PREV(post, post_list, entry);
        if (settle(post) && (!stream_awaits_resume(&post->stream) || ++awaiting_resume > MAX_AWAITING_RESUME))
            post_free(post);
    }
}

void post_fail_all(struct stdio_session *stdio_session, const char *cause)
{
    stdio_session->failing_posts = true;
    TAILQ_FOREACH_SAFE(post, &stdio_session->posts, entry) {
        CLEANUP(buffer_release) struct buffer answer = {0};

        while (!LIST_EMPTY(&post->route.requests))
            request_fail(LIST_FIRST(&post->route.requests), "unanswered", cause);
        if (post->state == POST_QUEUED) {
            own_reply_add_error(&answer, edit_span(&post->id), RPC_INTERNAL_ERROR, cause);
            post->is_batch = false;
            post_deliver(post, edit_span(&answer));
        }
        stream_close(&post->stream);
        post_free(post);
    }
}
