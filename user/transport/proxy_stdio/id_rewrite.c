#include "transport/proxy_stdio/id_rewrite.h"

#include <string.h>

#include "mcp/id.h"
#include "mcp/json_lenient.h"

struct id_splice {
    struct json old; /* empty if there is nothing to replace */
    struct json new;
};

static void add_spliced(struct buffer *out, struct json text, struct id_splice a, struct id_splice b)
{
    bool swapped = a.old.length && b.old.length && b.old.start < a.old.start;
    const struct id_splice splices[] = {swapped ? b : a, swapped ? a : b};
    const char *at = text.start;

    for (size_t i = 0; i < ARRAY_SIZE(splices); i++) {
        if (!splices[i].old.length || !splices[i].new.length)
            continue;
        buffer_add(out, at, (size_t)(splices[i].old.start - at));
        buffer_add(out, splices[i].new.start, splices[i].new.length);
        at = splices[i].old.start + splices[i].old.length;
    }
    buffer_add(out, at, (size_t)(text.start + text.length - at));
}

struct json id_rewrite_request_token(struct json request)
{
    struct json token =
        lenient_member(lenient_member(lenient_member(request, "params"), "_meta"), "progressToken");

    return token.length && id_is_valid(token) ? token : (struct json){0};
}

struct json id_rewrite_progress_token(struct json notification)
{
    if (!lenient_string_is(lenient_member(notification, "method"), "notifications/progress"))
        return (struct json){0};
    return lenient_member(lenient_member(notification, "params"), "progressToken");
}

struct json id_rewrite_subscription(struct json message)
{
    struct json params = lenient_member(message, "params");

    return lenient_member(lenient_member(params.length ? params : lenient_member(message, "result"), "_meta"),
                          "io.modelcontextprotocol/subscriptionId");
}

void id_rewrite_add_request(struct buffer *out, struct json request, const char *server_id)
{
    struct json new = {server_id, strlen(server_id)};

    add_spliced(out, request, (struct id_splice){lenient_member(request, "id"), new},
                (struct id_splice){id_rewrite_request_token(request), new});
}

void id_rewrite_add_restored(struct buffer *out, struct json message, struct json id, struct json token)
{
    struct id_splice first = {id_rewrite_progress_token(message), token};

    if (!first.old.length)
        first = (struct id_splice){lenient_member(message, "id"), id};
    add_spliced(out, message, first, (struct id_splice){id_rewrite_subscription(message), id});
}
