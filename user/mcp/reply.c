#include "mcp/reply.h"

#include <string.h>

#include "mcp/answer.h"
#include "mcp/skim.h"

/* Copies a text with changes, which must be made from left to right. */
struct splice {
    struct buffer *out;
    const char *at;
};

static void splice_copy_to(struct splice *splice, const char *end)
{
    buffer_add(splice->out, splice->at, (size_t)(end - splice->at));
    splice->at = end;
}

static const char *end_of(struct json value)
{
    return value.start + value.length;
}

/* Moves to the closing bracket, ready for one more item or member. */
static void splice_extend(struct splice *splice, struct json container)
{
    splice_copy_to(splice, end_of(container) - 1);
    if (skim_trim(container.start + 1, container.length - 2).length)
        buffer_add_text(splice->out, ",");
}

static void splice_true(struct splice *splice, struct json value)
{
    splice_copy_to(splice, value.start);
    buffer_add_text(splice->out, "true");
    splice->at = end_of(value);
}

bool reply_is_rpc(struct json text)
{
    static const char *const names[] = {"jsonrpc"};
    struct json first = {0};
    struct json version;

    if (skim_opens(text, '[') && skim_next(text, &first))
        text = first;
    return skim_members(text, names, &version, 1) && version.length;
}

bool reply_read(struct json text, struct reply *reply)
{
    static const char *const names[] = {"id", "result", "error", "method", "jsonrpc"};
    struct json values[ARRAY_SIZE(names)];

    if (!skim_members(text, names, values, ARRAY_SIZE(names)) || values[3].length)
        return false;
    *reply = (struct reply){.text = text, .id = values[0], .result = values[1], .error = values[2]};
    if (!reply->id.length)
        return values[4].length && reply->error.length;
    return reply->result.length || reply->error.length;
}

void reply_read_result(struct reply *reply)
{
    static const char *const names[] = {"content", "isError", "resultType", "task"};
    struct json values[ARRAY_SIZE(names)];

    if (skim_opens(reply->error, '{') || !skim_members(reply->result, names, values, ARRAY_SIZE(names)))
        return;
    reply->content = values[0];
    reply->is_error = values[1];
    if (values[2].length)
        reply->complete = skim_string_is(values[2], "complete");
    else
        reply->complete = reply->content.length || !values[3].length;
    reply->starts_task = values[2].length ? skim_string_is(values[2], "task") : values[3].length;
}

bool reply_failed(const struct reply *reply)
{
    return !reply->result.length || skim_opens(reply->error, '{') || skim_opens(reply->is_error, 't');
}

bool reply_has_content(const struct reply *reply)
{
    return reply->complete && skim_opens(reply->content, '[') && end_of(reply->content)[-1] == ']';
}

void reply_add_noted(struct buffer *out, const struct reply *reply, const struct buffer *blocks)
{
    struct splice splice = {out, reply->text.start};

    splice_extend(&splice, reply->content);
    buffer_add(out, blocks->data, blocks->length);
    splice_copy_to(&splice, end_of(reply->text));
}

/* Keeps the message of a JSON-RPC error as the first block. */
static void add_anew(struct buffer *out, const struct reply *reply, struct json id,
                     const struct buffer *blocks)
{
    static const char *const names[] = {"message"};
    CLEANUP(buffer_release) struct buffer all = {0};
    struct json_fault fault;
    struct json message;

    if (skim_members(reply->error, names, &message, 1) && skim_opens(message, '"') &&
        json_scan(message.start, message.length, JSON_ALLOW_BAD_UTF8, &message, &fault) == 0) {
        buffer_add_text(&all, "{\"type\":\"text\",\"text\":");
        buffer_add(&all, message.start, message.length);
        buffer_add_text(&all, "},");
    }
    buffer_add(&all, blocks->data, blocks->length);
    answer_add_failure(out, id, &all);
}

void reply_add_stopped(struct buffer *out, const struct reply *reply, struct json id,
                       const struct buffer *blocks)
{
    struct splice splice = {out, reply->text.start};
    struct json flag = reply->is_error;

    if (!reply->complete || (reply->content.length && !reply_has_content(reply))) {
        add_anew(out, reply, id, blocks);
        return;
    }
    if (flag.length && (!reply->content.length || flag.start < reply->content.start))
        splice_true(&splice, flag);
    if (reply->content.length) {
        splice_extend(&splice, reply->content);
        buffer_add(out, blocks->data, blocks->length);
    } else {
        splice_extend(&splice, reply->result);
        buffer_add_text(out, "\"content\":[");
        buffer_add(out, blocks->data, blocks->length);
        buffer_add_text(out, "]");
    }
    if (!flag.length) {
        splice_copy_to(&splice, end_of(reply->result) - 1);
        buffer_add_text(out, ",\"isError\":true");
    } else if (flag.start >= splice.at) {
        splice_true(&splice, flag);
    }
    splice_copy_to(&splice, end_of(reply->text));
}
