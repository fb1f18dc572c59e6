#include <inttypes.h>
#include <stdio.h>

#include "mcp/edit.h"
#include "mcp/http_headers.h"
#include "mcp/own_reply.h"
#include "mcp/reply.h"
#include "transport/proxy_stdio/id_rewrite.h"
#include "transport/proxy_stdio/session.h"

enum {
    RESUMABLE_AFTER = 1000, /* a stream can be resumed only once it has begun */
    MAX_PARKED = 16,
};

static void to_server(struct route *route, const char *bytes, size_t length, bool has_call)
{
    struct booth *booth = ((struct post *)route)->booth;

    feed_write(&booth->feed, bytes, length, has_call);
    booth_wake(booth);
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
    post->booth->post_with_gate = false;
    buffer_release(&post->line);
    if (post->stream.exchange)
        exchange_drop_body(post->stream.exchange);
    booth_wake(post->booth);
}

static void released(struct route *route)
{
    booth_wake(((struct post *)route)->booth);
}

static struct post *post_add(struct booth *booth)
{
    struct post *post = memory_new(1, sizeof(*post));

    post->route = (struct route){to_server, to_client, client_done, .released = released};
    post->booth = booth;
    stream_init(&post->stream, &booth->seat.proxy->kept, booth->wake);
    post->stream.numbered = !booth->shared;
    post->stream.number = ++booth->last_number;
    TAILQ_INSERT_TAIL(&booth->posts, post, entry);
    booth_wake(booth);
    return post;
}

static void post_free(struct post *post)
{
    TAILQ_REMOVE(&post->booth->posts, post, entry);
    stream_release(&post->stream);
    buffer_release(&post->line);
    buffer_release(&post->id);
    buffer_release(&post->token);
    free(post);
}

void post_new(struct booth *booth, struct visit *visit)
{
    struct post *post = post_add(booth);
    struct buffer *body = &visit->exchange->body;
    struct json id = visit->message.id;
    struct json token = alias_request_token(visit->value);

    post->is_batch = visit->is_batch;
    post->initializes = visit->initializes;
    post->discovers = booth->shared && lenient_string_is(lenient_member(visit->value, "method"), "server/discover");
    post->lasting = visit->lasting;
    if (id.length)
        buffer_add(&post->id, id.start, id.length);
    if (token.length)
        buffer_add(&post->token, token.start, token.length);
    stream_attach(&post->stream, visit, booth->shared ? STREAM_HEARTBEAT : RESUMABLE_AFTER);
    if (!id.length && !post->is_batch) {
        post->stream.takes_events = false;
        evtimer_del(post->stream.timer);
    }
    if (booth->shared && id.length) {
        (void)snprintf(post->alias, sizeof(post->alias), "%" PRIu64, post->stream.number);
        alias_add_request(&post->line, visit->value, post->alias);
        buffer_add_text(&post->line, "\n");
        buffer_release(body);
    } else {
        post->line = *body;
        *body = (struct buffer){0};
    }
}

void post_resume(struct post *post, struct visit *visit, uint64_t after)
{
    CLEANUP(buffer_release) struct buffer answer = {0};

    if (stream_has_lost_end(&post->stream)) {
        own_reply_add_error(&answer, edit_span(&post->id), RPC_INTERNAL_ERROR,
                         "forkfence: the server replied while the client was away, and the proxy dropped the "
                         "reply for lack of room");
        stream_replace_end(&post->stream, edit_span(&answer));
    }
    stream_resume(&post->stream, visit, after);
}

void post_give_to_gate(struct post *post)
{
    post->state = POST_WITH_GATE;
    post->booth->post_with_gate = true;
    gate_from_client(&post->booth->gate, &post->route, post->line.data, post->line.length);
}

static int status_of(const struct post *post, const struct reply *reply)
{
    /* A legacy server may die of this request, and a client falls back after 4xx alone. */
    if (post->booth->over && reply->error.length)
        return post->discovers ? STATUS_BAD_REQUEST : STATUS_BAD_GATEWAY;

    struct json code = lenient_member(reply->error, "code");

    switch (post->booth->shared && code.length ? strtol(code.start, NULL, 10) : 0) {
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
    struct seat *seat = &post->booth->seat;

    post->initializes = false;
    if (accepted && post->stream.exchange && seat_name(seat, NULL))
        exchange_add_header(post->stream.exchange, PROXY_SESSION_HEADER, seat->id);
    else
        seat_end(seat);
}

void post_deliver(struct post *post, struct json message)
{
    CLEANUP(buffer_release) struct buffer restored = {0};
    struct reply reply;
    bool is_last = !post->is_batch && reply_read(message, &reply);

    if (*post->alias) {
        alias_add_restored(&restored, message, edit_span(&post->id), edit_span(&post->token));
        message = edit_span(&restored);
    }
    if (is_last && post->initializes) {
        CLEANUP(buffer_release) struct buffer version = {0};

        if (lenient_text(lenient_member(reply.result, "protocolVersion"), &version) == 0)
            post->booth->seat.version = buffer_take(&version);
        open_session(post, reply.result.length);
    }
    if (is_last)
        stream_reply(&post->stream, status_of(post, &reply), message);
    else
        stream_send(&post->stream, message);
    booth_wake(post->booth);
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
    struct post *notice = post_add(post->booth);

    notice->internal = true;
    buffer_add_format(
        &notice->line,
        "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/cancelled\",\"params\":{\"requestId\":%s,"
        "\"reason\":\"the client has disconnected\"}}\n",
        post->alias);
}

/* Returns whether the gate has finished with it. */
static bool post_settle(struct post *post)
{
    struct stream *stream = &post->stream;
    bool deserted = !stream->exchange && !stream->closed && !post->internal;

    if (deserted && post->initializes)
        open_session(post, false);
    if (post->state != POST_SENT)
        return post->state == POST_QUEUED && deserted;
    if (!awaits_replies(post)) {
        stream_close(stream);
    } else if (deserted && *post->alias) {
        stream_close(stream);
        cancel(post);
    }
    return LIST_EMPTY(&post->route.requests);
}

void posts_settle(struct booth *booth)
{
    size_t parked = 0;

    for (struct post *post = TAILQ_LAST(&booth->posts, post_list), *older; post; post = older) {
        older = TAILQ_PREV(post, post_list, entry);
        if (post_settle(post) && (!stream_is_parked(&post->stream) || ++parked > MAX_PARKED))
            post_free(post);
    }
}

void posts_fail(struct booth *booth, const char *cause)
{
    booth->over = true;
    TAILQ_FOREACH_SAFE(post, &booth->posts, entry) {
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
