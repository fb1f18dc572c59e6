#include "sandbox/parse_reply.h"

#include "base/text.h"
#include "mcp/json_lenient.h"

enum {
    LONGEST_EXCERPT = 300,
    MAX_EMBEDDED = 64, /* brackets in one text that are tried as the start of JSON */
};

static void read_value(struct sandbox_reply *report, const struct sandbox_step *create, struct json span)
{
    struct json_fault fault;
    struct json value;
    struct json found;

    if (!span.length || json_scan(span.start, span.length, 0, &value, &fault) < 0)
        return;
    (void)json_member(value, "success", &found);
    report->failed |= json_type(found) == JSON_FALSE;
    if (report->id || !create || !create->id_text || argument_find(value, &create->id, &found))
        return;
    report->id = sandbox_id_read(found);
    report->numeric = report->id && json_type(found) == JSON_NUMBER;
}

/* The length of the object or array that opens at `start`, or 0 if it never closes. */
static size_t bracketed_length(const char *start, size_t length)
{
    struct lenient_cursor cursor = {0};

    for (size_t at = 1; at < length; at++) {
        at += lenient_to_delimiter(&cursor, start + at, length - at);
        if (at < length && (start[at] == '}' || start[at] == ']'))
            return at + 1;
    }
    return 0;
}

/* The JSON may have prose or a code fence around it. */
static void read_text(struct sandbox_reply *report, const struct sandbox_step *create,
                      const struct buffer *text)
{
    const char *at = buffer_text(text);

    for (int tries = 0; tries < MAX_EMBEDDED && (at = strpbrk(at, "{[")); tries++) {
        size_t length = bracketed_length(at, text->length - (size_t)(at - text->data));

        read_value(report, create, (struct json){at, length});
        at += length ?: 1;
    }
}

static void read_pattern(struct sandbox_reply *report, const struct regex *pattern)
{
    CLEANUP(buffer_release) struct buffer quoted = {0};
    size_t start;
    size_t length;

    if (regex_find(pattern, report->text.data, report->text.length, &start, &length) <= 0 || !length)
        return;
    json_add_string(&quoted, report->text.data + start, length);
    report->id = sandbox_id_read((struct json){quoted.data, quoted.length});
}

static void add_part(struct buffer *text, const char *bytes, size_t length)
{
    if (!length)
        return;
    buffer_add_text(text, text->length ? "\n" : "");
    buffer_add(text, bytes, length);
}

void sandbox_reply_read(const struct reply *reply, const struct sandbox_step *create,
                        struct sandbox_reply *report)
{
    struct json structured = lenient_member(reply->result, "structuredContent");

    *report = (struct sandbox_reply){.failed = reply_failed(reply) || !reply->complete};
    read_value(report, create, structured);
    for (struct json block = {0};
         lenient_opens(reply->content, '[') && lenient_next(reply->content, &block);) {
        CLEANUP(buffer_release) struct buffer text = {0};

        (void)lenient_text(lenient_member(block, "text"), &text);
        read_text(report, create, &text);
        add_part(&report->text, text.data, text.length);
    }
    if (!report->id && create && create->id_pattern)
        read_pattern(report, create->id_pattern);
    add_part(&report->text, structured.start, structured.length);
    add_part(&report->text, reply->error.start, reply->error.length);
}

bool sandbox_reply_shows_gone(const struct sandbox_reply *report, const struct regex *gone_if)
{
    return !report->failed || (gone_if && regex_match(gone_if, report->text.data, report->text.length) > 0);
}

const char *sandbox_reply_excerpt(struct sandbox_reply *report)
{
    if (report->text.length > LONGEST_EXCERPT)
        buffer_resize(&report->text, LONGEST_EXCERPT);
    return report->text.length ? report->text.data : "the reply was no final result, or gave no reason";
}

void sandbox_reply_release(struct sandbox_reply *report)
{
    free(report->id);
    buffer_release(&report->text);
}
