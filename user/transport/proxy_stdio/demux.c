#include "transport/proxy_stdio/demux.h"

#include <sys/param.h>

#include "gate/sandboxes/own_requests.h"
#include "mcp/edit.h"
#include "mcp/id.h"
#include "transport/proxy_stdio/id_rewrite.h"
#include "transport/proxy_stdio/post.h"

enum {
    MAX_LOGGED_BYTES = 500,
};

static struct post *find_by_id(const struct stdio_session *stdio_session, struct json id)
{
    struct request *request =
        id.length ? request_find(&stdio_session->server.gate, &stdio_session->server.route, id) : NULL;

    return request ? (struct post *)request->route : NULL;
}

static struct post *find_by_token(const struct stdio_session *stdio_session, struct json token)
{
    CLEANUP(buffer_release) struct buffer key = {0};
    struct post *post;

    if (!token.length || id_key(token, &key) < 0)
        return NULL;
    TAILQ_FOREACH(post, &stdio_session->posts, entry) {
        if (post->stream.takes_events && !post->stream.closed &&
            own_requests_key_is(&key, edit_span(&post->progress_token)))
            return post;
    }
    return NULL;
}

/* Returns the newest post in flight whose client is listening, and counts all posts in flight. */
static struct post *find_working(const struct stdio_session *stdio_session, size_t *count)
{
    struct post *newest = NULL;
    struct post *post;

    *count = 0;
    TAILQ_FOREACH(post, &stdio_session->posts, entry) {
        if (post->state != POST_SENT || post->long_lived || LIST_EMPTY(&post->route.requests))
            continue;
        ++*count;
        if (stream_is_live(&post->stream))
            newest = post;
    }
    return newest;
}

/* Many clients share this server, so a message that names no request is dropped. The exception is a log
 * message while exactly one request is in flight. */
static void demux_modern(struct stdio_session *stdio_session, struct json message, struct json method)
{
    struct post *post = find_by_id(stdio_session, id_rewrite_progress_token(message));
    size_t count;

    if (lenient_string_is(method, "notifications/cancelled")) {
        /* A server ends a subscription by cancelling it. */
        post = find_by_id(stdio_session, lenient_member(lenient_member(message, "params"), "requestId"));
        if (post && post->long_lived)
            request_cancel(LIST_FIRST(&post->route.requests));
        return;
    }
    if (!post)
        post = find_by_id(stdio_session, id_rewrite_subscription(message));
    if (!post && lenient_string_is(method, "notifications/message")) {
        post = find_working(stdio_session, &count);
        post = count == 1 ? post : NULL;
    }
    if (post)
        post_deliver(post, message);
}

/* A request or a log message from the server is most likely about a client's request in flight. It goes on
 * that request's stream, so that the reply cannot overtake it. Other notifications go to the GET stream if
 * that has a client. If not, they go to a request in flight, or are kept for the next GET. */
static void demux_legacy(struct stdio_session *stdio_session, struct json message, struct json method)
{
    struct post *post = find_by_token(stdio_session, id_rewrite_progress_token(message));
    size_t count;

    if (!post && (!stream_is_live(&stdio_session->get_stream) || lenient_member(message, "id").length ||
                  lenient_string_is(method, "notifications/message")))
        post = find_working(stdio_session, &count);
    if (post)
        post_deliver(post, message);
    else
        stream_send(&stdio_session->get_stream, message);
}

void demux_message(struct stdio_session *stdio_session, struct json message)
{
    struct reply reply;

    if (reply_read(message, &reply)) {
        struct post *post = find_by_id(stdio_session, reply.id);

        if (post)
            post_deliver(post, message);
        return;
    }

    struct json method = lenient_member(message, "method");

    if (!method.length)
        log_notice("the server wrote what is not MCP: %.*s",
                   (int)MIN(message.length, (size_t)MAX_LOGGED_BYTES), message.start);
    else if (stdio_session->shared)
        demux_modern(stdio_session, message, method);
    else
        demux_legacy(stdio_session, message, method);
}
