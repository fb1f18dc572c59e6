/* One line of an audit log, read in place. */
#pragma once

#include "base/json/json.h"
#include "base/text.h"

enum {
    ENTRY_MAX_MEMBERS = 32, /* later ones cannot be looked up */
    ENTRY_ID_SIZE = 64,
    ENTRY_TIME_SIZE = sizeof("2026-01-31T12:00:00.000Z"),
};

struct audit_line {
    struct json object;
    int64_t time;
    char event[ENTRY_ID_SIZE];
    char session[ENTRY_ID_SIZE]; /* this and `call` are "" if the record has none */
    char call[ENTRY_ID_SIZE];
    size_t member_count;
    struct {
        struct json key;
        struct json value;
    } members[ENTRY_MAX_MEMBERS];
};

/* Borrows `line`. Returns NULL, or static text that completes the sentence "skipped a line that". */
const char *record_parse(struct audit_line *record, const char *line, size_t length);

static inline bool entry_is(const struct audit_line *record, const char *event)
{
    return text_equal(record->event, event);
}

struct json record_get(const struct audit_line *record, const char *name);
/* `otherwise` unless it is a number from 0 to 2^53. */
int64_t record_integer(const struct audit_line *record, const char *name, int64_t otherwise);
/* A copy, which is empty unless the member is a string. */
char *record_text(const struct audit_line *record, const char *name);
bool record_says(const struct audit_line *record, const char *name, const char *text);
/* Copies a string that can be an id, and otherwise gives "". */
void record_read_id(struct json value, char id[static ENTRY_ID_SIZE]);

/* RFC 3339, to milliseconds. What it leaves out at the end is 0, and a missing zone is UTC. */
bool record_parse_time(const char *text, int64_t *time);
void record_format_time(int64_t time, char text[static ENTRY_TIME_SIZE]);
