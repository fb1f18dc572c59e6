#include "mcp/own_reply.h"

#include <string.h>

#include "mcp/envelope.h"

void own_reply_add_block(struct buffer *blocks, const char *text)
{
    if (blocks->length)
        buffer_add_text(blocks, ",");
    buffer_add_text(blocks, "{\"type\":\"text\",\"text\":");
    json_add_string(blocks, text, strlen(text));
    buffer_add_text(blocks, "}");
}

void own_reply_add_failed_result(struct buffer *out, const struct buffer *blocks)
{
    buffer_add_text(out, "{\"content\":[");
    buffer_add(out, blocks->data, blocks->length);
    buffer_add_text(out, "],\"isError\":true,\"resultType\":\"complete\"}");
}

void own_reply_add_failure(struct buffer *out, struct json id, const struct buffer *blocks)
{
    CLEANUP(buffer_release) struct buffer result = {0};

    own_reply_add_failed_result(&result, blocks);
    envelope_add_result(out, id, buffer_text(&result));
}

void own_reply_add_error(struct buffer *out, struct json id, int code, const char *text)
{
    envelope_add_error(out, id, code, text, NULL);
}

void own_reply_add_refusal(struct buffer *out, struct json id, int code, const char *cause)
{
    CLEANUP(freep) char *text = memory_format("forkfence: refused the message: %s", cause);

    own_reply_add_error(out, id, code, text);
}

void own_reply_add_refusal_of(struct buffer *out, const struct partial_message *partial, int code,
                              const char *cause)
{
    /* A reply carries one of the server's ids, and the client may be using the same id for a request of its
     * own. */
    own_reply_add_refusal(
        out, partial_message_is_reply(partial) ? (struct json){0} : partial_message_id(partial), code, cause);
}
