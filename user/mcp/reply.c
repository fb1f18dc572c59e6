#include "mcp/reply.h"

#include <string.h>

#include "mcp/edit.h"
#include "mcp/json_lenient.h"
#include "mcp/own_reply.h"

#define NOT_A_FAILURE \
    "forkfence: this call itself succeeded, so do not repeat it. Its result is marked as an error only to " \
    "show you the notes above."

/* Copies a text with changes, which must be made from left to right. */
struct reply_splice {
    struct buffer *out;
    const char *at;
};

static void splice_copy_to(struct reply_splice *splice, const char *end)
{
    buffer_add(splice->out, splice->at, (size_t)(end - splice->at));
    splice->at = end;
}

/* Moves to the closing bracket, ready for one more item or member. */
static void splice_extend(struct reply_splice *splice, struct json container)
{
    splice_copy_to(splice, json_end(container) - 1);
    if (lenient_trim(container.start + 1, container.length - 2).length)
        buffer_add_text(splice->out, ",");
}

static void splice_true(struct reply_splice *splice, struct json value)
{
    splice_copy_to(splice, value.start);
    buffer_add_text(splice->out, "true");
    splice->at = json_end(value);
}

bool reply_is_rpc(struct json text)
{
    static const char *const names[] = {"jsonrpc"};
    struct json first = {0};
    struct json version;

    if (lenient_opens(text, '[') && lenient_next(text, &first))
        text = first;
    return lenient_members(text, names, &version, 1) && version.length;
}

bool reply_read(struct json text, struct reply *reply)
{
    static const char *const names[] = {"id", "result", "error", "method", "jsonrpc"};
    struct json values[ARRAY_SIZE(names)];

    if (!lenient_members(text, names, values, ARRAY_SIZE(names)) || values[3].length)
        return false;
    *reply = (struct reply){.text = text, .id = values[0], .result = values[1], .error = values[2]};
    if (!reply->id.length)
        return values[4].length && reply->error.length;
    return reply->result.length || reply->error.length;
}

void reply_read_result(struct reply *reply)
{
    static const char *const names[] = {"content", "isError", "resultType", "task", "structuredContent"};
    struct json values[ARRAY_SIZE(names)];

    if (lenient_opens(reply->error, '{') || !lenient_members(reply->result, names, values, ARRAY_SIZE(names)))
        return;
    reply->content = values[0];
    reply->is_error = values[1];
    if (!lenient_opens(values[4], 'n'))
        reply->structured = values[4];
    if (values[2].length)
        reply->complete = lenient_string_is(values[2], "complete");
    else
        reply->complete = reply->content.length || !values[3].length;
    reply->starts_task = values[2].length ? lenient_string_is(values[2], "task") : values[3].length;
}

bool reply_failed(const struct reply *reply)
{
    return !reply->result.length || lenient_opens(reply->error, '{') || lenient_opens(reply->is_error, 't');
}

static bool has_blocks(const struct reply *reply)
{
    return lenient_opens(reply->content, '[') && json_end(reply->content)[-1] == ']';
}

bool reply_has_content(const struct reply *reply)
{
    return reply->complete && (reply->content.length ? has_blocks(reply) : reply->structured.length > 0);
}

/* Copies the reply into `text` with another structured part, or with none, and reads the copy. If that part
 * was all that the result said, the copy's content repeats it. */
static struct reply replace_structured(struct buffer *text, const struct reply *reply, struct json structured)
{
    CLEANUP(buffer_release) struct buffer content = {0};
    struct reply_splice splice = {text, reply->text.start};
    bool says_nothing_else = !reply->content.length || !lenient_next(reply->content, &(struct json){0});

    if (says_nothing_else) {
        buffer_add_text(&content, "[{\"type\":\"text\",\"text\":");
        json_add_string(&content, reply->structured.start, reply->structured.length);
        buffer_add_text(&content, "}]");
    }
    splice_copy_to(&splice, reply->result.start);

    struct edit_change changes[] = {{"structuredContent", structured}, {"content", edit_span(&content)}};
    size_t start = text->length;

    edit_object(text, reply->result, changes, says_nothing_else ? 2 : 1);

    size_t length = text->length - start;

    splice.at = json_end(reply->result);
    splice_copy_to(&splice, json_end(reply->text));

    struct reply copy = {.text = edit_span(text), .result = {text->data + start, length}};

    reply_read_result(&copy);
    return copy;
}

/* Writes a new reply in place of one that cannot be edited. The message of a JSON-RPC error is kept as the
 * first block. */
static void add_replacement(struct buffer *out, const struct reply *reply, struct json id,
                            const struct buffer *blocks)
{
    static const char *const names[] = {"message"};
    CLEANUP(buffer_release) struct buffer all = {0};
    struct json_fault fault;
    struct json message;

    if (lenient_members(reply->error, names, &message, 1) && lenient_opens(message, '"') &&
        json_scan(message.start, message.length, JSON_ALLOW_BAD_UTF8, &message, &fault) == 0) {
        buffer_add_text(&all, "{\"type\":\"text\",\"text\":");
        buffer_add(&all, message.start, message.length);
        buffer_add_text(&all, "},");
    }
    buffer_add(&all, blocks->data, blocks->length);
    own_reply_add_failure(out, id, &all);
}

static void add_as_error(struct buffer *out, const struct reply *reply, struct json id,
                         const struct buffer *blocks)
{
    struct reply_splice splice = {out, reply->text.start};
    struct json flag = reply->is_error;

    if (!reply->complete || (reply->content.length && !reply_has_content(reply))) {
        add_replacement(out, reply, id, blocks);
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
        splice_copy_to(&splice, json_end(reply->result) - 1);
        buffer_add_text(out, ",\"isError\":true");
    } else if (flag.start >= splice.at) {
        splice_true(&splice, flag);
    }
    splice_copy_to(&splice, json_end(reply->text));
}

void reply_add_stopped(struct buffer *out, const struct reply *reply, struct json id,
                       const struct buffer *blocks)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    struct reply plain = *reply;

    if (reply->structured.length && reply_has_content(reply))
        plain = replace_structured(&text, reply, (struct json){0});
    add_as_error(out, &plain, id, blocks);
}

/* Appends the structured part with the blocks' texts as one more member. Returns false if it is not an
 * object, or has such a member already. */
static bool add_with_notes(struct buffer *out, struct json structured, const struct buffer *blocks)
{
    static const char *const names[] = {REPLY_NOTES_MEMBER};
    CLEANUP(buffer_release) struct buffer list = {0};
    CLEANUP(buffer_release) struct buffer texts = {0};
    struct json taken;

    if (!lenient_members(structured, names, &taken, 1) || taken.length)
        return false;
    buffer_add_format(&list, "[%s]", buffer_text(blocks));
    for (struct json block = {0}; lenient_next(edit_span(&list), &block);) {
        struct json text = lenient_member(block, "text");

        buffer_add_text(&texts, texts.length ? "," : "[");
        buffer_add(&texts, text.start, text.length);
    }
    buffer_add_text(&texts, "]");
    edit_object(out, structured, &(struct edit_change){REPLY_NOTES_MEMBER, edit_span(&texts)}, 1);
    return true;
}

void reply_add_noted(struct buffer *out, const struct reply *reply, const struct buffer *blocks,
                     bool may_add_member)
{
    CLEANUP(buffer_release) struct buffer structured = {0};
    CLEANUP(buffer_release) struct buffer text = {0};
    struct reply noted = *reply;

    if (may_add_member && add_with_notes(&structured, reply->structured, blocks))
        noted = replace_structured(&text, reply, edit_span(&structured));
    if (reply->structured.length && (!structured.length || !has_blocks(&noted))) {
        CLEANUP(buffer_release) struct buffer all = {0};

        buffer_add(&all, blocks->data, blocks->length);
        if (!reply_failed(reply))
            own_reply_add_block(&all, NOT_A_FAILURE);
        reply_add_stopped(out, reply, reply->id, &all);
        return;
    }

    struct reply_splice splice = {out, noted.text.start};

    splice_extend(&splice, noted.content);
    buffer_add(out, blocks->data, blocks->length);
    splice_copy_to(&splice, json_end(noted.text));
}
