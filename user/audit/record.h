/* One line of an audit log, read in place. */
#pragma once

#include "base/json/json.h"
#include "base/text.h"

enum {
    RECORD_MAX_MEMBERS = 32, /* later ones cannot be looked up */
    RECORD_ID_SIZE = 64,
    RECORD_TIME_SIZE = sizeof("2026-01-31T12:00:00.000Z"),
};

struct record {
    struct json object;
    int64_t time;
    char event[RECORD_ID_SIZE];
    char session[RECORD_ID_SIZE]; /* this and `call` are "" if the record has none */
    char call[RECORD_ID_SIZE];
    size_t member_count;
    struct {
        struct json key;
        struct json value;
    } members[RECORD_MAX_MEMBERS];
};

/* Borrows `line`. Returns NULL, or static text that completes the sentence "skipped a line that". */
const char *record_parse(struct record *record, const char *line, size_t length);

static inline bool record_is(const struct record *record, const char *event)
{
    return text_equal(record->event, event);
}

struct json record_get(const struct record *record, const char *name);
/* `otherwise` unless it is a number from 0 to 2^53. */
int64_t record_integer(const struct record *record, const char *name, int64_t otherwise);
/* A copy, which is empty unless the member is a string. */
char *record_text(const struct record *record, const char *name);
bool record_says(const struct record *record, const char *name, const char *text);
/* Copies a string that can be an id, and otherwise gives "". */
void record_read_id(struct json value, char id[static RECORD_ID_SIZE]);

/* RFC 3339, to milliseconds. What it leaves out at the end is 0, and a missing zone is UTC. */
bool record_parse_time(const char *text, int64_t *time);
void record_format_time(int64_t time, char text[static RECORD_TIME_SIZE]);
