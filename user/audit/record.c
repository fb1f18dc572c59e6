#include "audit/record.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "audit/audit.h"

#define LARGEST_INTEGER 9007199254740992.0

struct json record_get(const struct record *record, const char *name)
{
    size_t length = strlen(name);

    for (size_t i = 0; i < record->member_count; i++) {
        struct json key = record->members[i].key;

        if (key.length == length + 2 && memcmp(key.start + 1, name, length) == 0)
            return record->members[i].value;
    }
    return (struct json){0};
}

int64_t record_integer(const struct record *record, const char *name, int64_t otherwise)
{
    double number;

    if (json_number(record_get(record, name), &number) < 0 || number < 0 || number > LARGEST_INTEGER)
        return otherwise;
    return (int64_t)number;
}

char *record_text(const struct record *record, const char *name)
{
    struct buffer text = {0};

    (void)json_string(record_get(record, name), &text);

    char *copy = memory_copy(buffer_text(&text));

    buffer_release(&text);
    return copy;
}

bool record_says(const struct record *record, const char *name, const char *text)
{
    return json_string_is(record_get(record, name), text);
}

void record_read_id(struct json value, char id[static RECORD_ID_SIZE])
{
    bool fits = json_type(value) == JSON_STRING && value.length - 2 < RECORD_ID_SIZE;
    size_t length = fits ? value.length - 2 : 0;

    if (length)
        memcpy(id, value.start + 1, length);
    id[length] = '\0';
}

/* Takes one of `separators`, unless that is NULL, and then exactly so many digits; or takes nothing. */
static bool take_number(const char **text, const char *separators, int digits, int *number)
{
    const char *at = *text;
    int value = 0;

    if (separators && (!*at || !strchr(separators, *at++)))
        return false;
    for (; digits; digits--, at++) {
        if (!isdigit((unsigned char)*at))
            return false;
        value = value * 10 + (*at - '0');
    }
    *number = value;
    *text = at;
    return true;
}

static int take_milliseconds(const char **text)
{
    int milliseconds = 0;

    if (**text != '.' || !isdigit((unsigned char)(*text)[1]))
        return 0;
    ++*text;
    for (int weight = 100; isdigit((unsigned char)**text); weight /= 10)
        milliseconds += weight * (*(*text)++ - '0');
    return milliseconds;
}

static bool read_zone(const char *text, int64_t *minutes_ahead)
{
    int sign = *text == '-' ? -1 : 1;
    int hours = 0;
    int minutes = 0;

    if (*text == 'Z' || *text == 'z')
        text++;
    else if (*text && !(take_number(&text, "+-", 2, &hours) && take_number(&text, ":", 2, &minutes)))
        return false;
    *minutes_ahead = (int64_t)sign * (hours * 60 + minutes);
    return !*text && hours < 24 && minutes < 60;
}

bool record_parse_time(const char *text, int64_t *time)
{
    struct tm parts = {0};
    int milliseconds = 0;
    int64_t ahead;

    if (!take_number(&text, NULL, 4, &parts.tm_year) || !take_number(&text, "-", 2, &parts.tm_mon) ||
        !take_number(&text, "-", 2, &parts.tm_mday))
        return false;
    if (take_number(&text, "Tt ", 2, &parts.tm_hour) && take_number(&text, ":", 2, &parts.tm_min) &&
        take_number(&text, ":", 2, &parts.tm_sec))
        milliseconds = take_milliseconds(&text);
    parts.tm_year -= 1900;
    parts.tm_mon--;

    /* timegm() normalises fields that are out of range, so a field that it changes was invalid. */
    struct tm carried = parts;
    int64_t seconds = timegm(&carried);

    if (!read_zone(text, &ahead) || carried.tm_mon != parts.tm_mon || carried.tm_mday != parts.tm_mday ||
        carried.tm_min != parts.tm_min)
        return false;
    *time = (seconds - ahead * 60) * 1000 + milliseconds;
    return *time >= 0;
}

void record_format_time(int64_t time, char text[static RECORD_TIME_SIZE])
{
    time_t seconds = time / 1000;
    struct tm parts;
    size_t length = strftime(text, RECORD_TIME_SIZE, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));

    (void)snprintf(text + length, RECORD_TIME_SIZE - length, ".%03dZ", (int)(time % 1000));
}

const char *record_parse(struct record *record, const char *line, size_t length)
{
    char time[RECORD_ID_SIZE] = "";
    struct json_fault fault;
    struct json value = {0};
    struct json key = {0};

    if (json_scan(line, length, 0, &record->object, &fault) < 0 || json_type(record->object) != JSON_OBJECT)
        return "is not a whole JSON object";
    record->member_count = 0;
    while (record->member_count < RECORD_MAX_MEMBERS && json_next_member(record->object, &key, &value)) {
        record->members[record->member_count].key = key;
        record->members[record->member_count++].value = value;
    }

    int64_t version = record_integer(record, "v", 0);

    record_read_id(record_get(record, "time"), time);
    record_read_id(record_get(record, "event"), record->event);
    record_read_id(record_get(record, "session"), record->session);
    record_read_id(record_get(record, "call"), record->call);
    if (!version || !*record->event || !record_parse_time(time, &record->time))
        return "is not an event of forkfence's";
    return version == AUDIT_VERSION ? NULL : "is from a later version of forkfence";
}
