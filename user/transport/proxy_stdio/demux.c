/* A stdio server has one stream, and its client has many. */
#include <sys/param.h>

#include "gate/sandboxes/own_requests.h"
#include "mcp/edit.h"
#include "mcp/id.h"
#include "transport/proxy_stdio/id_rewrite.h"
#include "transport/proxy_stdio/session.h"

enum {
    LONGEST_LOG = 500,
};

static struct post *find_by_id(const struct booth *booth, struct json id)
{
    struct request *request = id.length ? request_find(&booth->gate, &booth->route, id) : NULL;

    return request ? (struct post *)request->route : NULL;
}

static struct post *find_by_token(const struct booth *booth, struct json token)
{
    CLEANUP(buffer_release) struct buffer key = {0};
    struct post *post;

    if (!token.length || id_key(token, &key) < 0)
        return NULL;
    TAILQ_FOREACH(post, &booth->posts, entry) {
        if (post->stream.takes_events && !post->stream.closed && voice_key_is(&key, edit_span(&post->token)))
            return post;
    }
    return NULL;
}

/* The newest request whose client is listening, and how many are in flight. */
static struct post *find_working(const struct booth *booth, size_t *count)
{
    struct post *newest = NULL;
    struct post *post;

    *count = 0;
    TAILQ_FOREACH(post, &booth->posts, entry) {
        if (post->state != POST_SENT || post->lasting || LIST_EMPTY(&post->route.requests))
            continue;
        ++*count;
        if (stream_is_live(&post->stream))
            newest = post;
    }
    return newest;
}

/* What names no request is sent to nobody, unless it can belong to only one. */
static void dispatch_modern(struct booth *booth, struct json message, struct json method)
{
    struct post *post = find_by_id(booth, alias_progress_token(message));
    size_t count;

    if (lenient_string_is(method, "notifications/cancelled")) {
        /* So a server ends a subscription. */
        post = find_by_id(booth, lenient_member(lenient_member(message, "params"), "requestId"));
        if (post && post->lasting)
            request_cancel(LIST_FIRST(&post->route.requests));
        return;
    }
    if (!post)
        post = find_by_id(booth, alias_subscription(message));
    if (!post && lenient_string_is(method, "notifications/message")) {
        post = find_working(booth, &count);
        post = count == 1 ? post : NULL;
    }
    if (post)
        post_deliver(post, message);
}

/* A server's question or log is most likely about a request in flight, and must not be overtaken by its
 * reply. Other news goes to the GET, or waits for one. */
static void dispatch_legacy(struct booth *booth, struct json message, struct json method)
{
    struct post *post = find_by_token(booth, alias_progress_token(message));
    size_t count;

    if (!post && (!stream_is_live(&booth->news) || lenient_member(message, "id").length ||
                  lenient_string_is(method, "notifications/message")))
        post = find_working(booth, &count);
    if (post)
        post_deliver(post, message);
    else
        stream_send(&booth->news, message);
}

void dispatch(struct booth *booth, struct json message)
{
    struct reply reply;

    if (reply_read(message, &reply)) {
        struct post *post = find_by_id(booth, reply.id);

        if (post)
            post_deliver(post, message);
        return;
    }

    struct json method = lenient_member(message, "method");

    if (!method.length)
        log_notice("the server wrote what is not MCP: %.*s", (int)MIN(message.length, (size_t)LONGEST_LOG),
                   message.start);
    else if (booth->shared)
        dispatch_modern(booth, message, method);
    else
        dispatch_legacy(booth, message, method);
}
