#include "cli/events/format.h"

#include <stdio.h>

#define RED "\033[31m"
#define PLAIN "\033[0m"

static const char *const events[] = {
    "session.start", "session.end",  "party.end",      "call.start",      "call.end",        "call.trace",
    "approval",      "process.exec", "process.found",  "process.exit",    "process.release", "limit",
    "kill",          "reload",       "sandbox.create", "sandbox.destroy", "sandbox.overdue", "sandbox.kill",
    "escape",        "refused",      "lost",
};

/* The line begins with these, or a person has no use for them. */
static const char *const unlisted[] = {"v",    "time", "event",      "session",
                                       "call", "tool", "request_id", "message"};

bool event_line_fits(const char *event, const char *word, size_t length)
{
    return strncmp(event, word, length) == 0 && (event[length] == '\0' || event[length] == '.');
}

bool event_line_knows(const char *word, size_t length)
{
    for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
        if (event_line_fits(events[i], word, length))
            return true;
    }
    return false;
}

/* Quoted unless it is one plain word, so that no text can pose as another field. */
static void add_word(struct buffer *out, const char *bytes, size_t length)
{
    CLEANUP(buffer_release) struct buffer quoted = {0};
    bool plain = length;

    for (size_t i = 0; i < length; i++)
        plain &= bytes[i] > ' ' && bytes[i] < '\x7f' && !strchr("\"\\=[]", bytes[i]);
    if (plain) {
        buffer_add(out, bytes, length);
        return;
    }
    json_add_string(&quoted, bytes, length);
    text_add_printable_json(out, quoted.data, quoted.length);
}

static void add_scalar(struct buffer *out, struct json value)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    if (json_string(value, &text) == 0)
        add_word(out, text.data, text.length);
    else
        text_add_printable_json(out, value.start, value.length);
}

static bool is_listed(const struct record *entry, struct json key, struct json value)
{
    struct json item = {0};

    /* The line of the session's start has these. */
    if ((record_is(entry, "call.end") || record_is(entry, "limit") || record_is(entry, "escape")) &&
        (json_string_is(key, "name") || json_string_is(key, "uid")))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(unlisted); i++) {
        if (json_string_is(key, unlisted[i]))
            return false;
    }
    if (json_type(value) == JSON_ARRAY)
        return json_next_item(value, &item);
    return json_type(value) > JSON_FALSE;
}

static void add_member(struct buffer *out, struct json key, struct json value)
{
    const char *before = "[";

    buffer_add_text(out, " ");
    add_scalar(out, key);
    buffer_add_text(out, "=");
    if (json_type(value) != JSON_ARRAY) {
        add_scalar(out, value);
        return;
    }
    for (struct json item = {0}; json_next_item(value, &item); before = " ") {
        buffer_add_text(out, before);
        add_scalar(out, item);
    }
    buffer_add_text(out, "]");
}

static bool is_alarming(const struct record *entry)
{
    return record_is(entry, "limit") || record_is(entry, "kill") || record_is(entry, "lost") ||
           record_is(entry, "sandbox.overdue") || record_is(entry, "escape") ||
           record_says(entry, "decision", "deny") || record_says(entry, "outcome", "stopped");
}

void event_line_add(struct buffer *out, const struct record *entry, const char *tool, bool styled)
{
    const char *id = *entry->call ? entry->call : *entry->session ? entry->session : "-";
    bool red = styled && is_alarming(entry);
    char time[RECORD_TIME_SIZE];
    char head[RECORD_TIME_SIZE + 2 * RECORD_ID_SIZE];

    record_format_time(entry->time, time);
    (void)snprintf(head, sizeof(head), "%s %-13s %s", time, entry->event, id);
    buffer_add_text(out, red ? RED : "");
    text_add_printable(out, head, strlen(head));
    if (tool) {
        buffer_add_text(out, " ");
        add_word(out, tool, strlen(tool));
    }
    for (size_t i = 0; i < entry->member_count; i++) {
        if (is_listed(entry, entry->members[i].key, entry->members[i].value))
            add_member(out, entry->members[i].key, entry->members[i].value);
    }
    buffer_add_text(out, red ? PLAIN : "");
}
