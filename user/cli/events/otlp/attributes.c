#include "cli/events/otlp/attributes.h"

#include <math.h>

#include "cli/common/output.h"
#include "cli/events/otlp/protobuf.h"

/* The field numbers of opentelemetry/proto/common/v1/common.proto. */
enum {
    KEY_VALUE_KEY = 1,
    KEY_VALUE_VALUE = 2,
    ANY_STRING = 1,
    ANY_BOOL = 2,
    ANY_INT = 3,
    ANY_DOUBLE = 4,
    ANY_ARRAY = 5,
    ARRAY_VALUES = 1,
};

#define LARGEST_INTEGER 0x1p53

/* A span has these once, and its events do not repeat them. */
static const char *const shared_members[] = {
    "v",     "time",      "event", "session",       "call",       "tool",  "name",
    "owner", "namespace", "pod",   "pod_container", "request_id", "party", "traceparent"};

static const struct {
    const char *member;
    const char *key;
} standard_keys[] = {
    {"pid", "process.pid"},
    {"ppid", "process.parent_pid"},
    {"argv", "process.command_args"},
    {"status", "process.exit.code"},
};

static void add_pair(struct buffer *message, unsigned field, const char *key, const struct buffer *value)
{
    CLEANUP(buffer_release) struct buffer pair = {0};

    protobuf_add_string(&pair, KEY_VALUE_KEY, key, strlen(key));
    protobuf_add_message(&pair, KEY_VALUE_VALUE, value);
    protobuf_add_message(message, field, &pair);
}

/* Returns whether all of the text has fitted into `room` bytes. */
static bool set_text(struct buffer *any, const char *bytes, size_t length, size_t room)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    buffer_add(&text, bytes, text_fit(bytes, length, room));
    if (length > room)
        buffer_add_text(&text, ELLIPSIS);
    protobuf_add_string(any, ANY_STRING, text.data, text.length);
    return length <= room;
}

static void set_number(struct buffer *any, double number)
{
    uint64_t bits;

    memcpy(&bits, &number, sizeof(bits));
    if (fabs(number) <= LARGEST_INTEGER && number == floor(number))
        protobuf_add_varint(any, ANY_INT, (uint64_t)(int64_t)number);
    else
        protobuf_add_fixed64(any, ANY_DOUBLE, bits);
}

/* The lists of the log hold only strings. */
static void set_list(struct buffer *any, struct json list)
{
    CLEANUP(buffer_release) struct buffer values = {0};
    bool fits = true;

    for (struct json item = {0}; fits && json_next_item(list, &item);) {
        CLEANUP(buffer_release) struct buffer text = {0};
        CLEANUP(buffer_release) struct buffer value = {0};

        (void)json_string(item, &text);
        fits = values.length < ATTRIBUTE_MAX_BYTES;
        if (fits)
            fits = set_text(&value, buffer_text(&text), text.length, ATTRIBUTE_MAX_BYTES - values.length);
        else
            protobuf_add_string(&value, ANY_STRING, ELLIPSIS, strlen(ELLIPSIS));
        protobuf_add_message(&values, ARRAY_VALUES, &value);
    }
    if (values.length)
        protobuf_add_message(any, ANY_ARRAY, &values);
}

void attributes_add_text(struct buffer *message, unsigned field, const char *key, const char *text)
{
    CLEANUP(buffer_release) struct buffer any = {0};

    (void)set_text(&any, text, strlen(text), ATTRIBUTE_MAX_BYTES);
    add_pair(message, field, key, &any);
}

void attributes_add_integer(struct buffer *message, unsigned field, const char *key, int64_t number)
{
    CLEANUP(buffer_release) struct buffer any = {0};

    protobuf_add_varint(&any, ANY_INT, (uint64_t)number);
    add_pair(message, field, key, &any);
}

void attributes_add_json(struct buffer *message, unsigned field, const char *key, struct json value)
{
    CLEANUP(buffer_release) struct buffer any = {0};
    CLEANUP(buffer_release) struct buffer text = {0};
    enum json_type type = json_type(value);
    double number;

    if (type == JSON_STRING) {
        (void)json_string(value, &text);
        (void)set_text(&any, buffer_text(&text), text.length, ATTRIBUTE_MAX_BYTES);
    } else if (type == JSON_TRUE || type == JSON_FALSE) {
        protobuf_add_varint(&any, ANY_BOOL, type == JSON_TRUE);
    } else if (type == JSON_ARRAY) {
        set_list(&any, value);
    } else if (json_number(value, &number) == 0) {
        set_number(&any, number);
    }
    if (any.length)
        add_pair(message, field, key, &any);
}

static bool is_shared(const struct record *record, const char *member)
{
    /* In these two, it is the uid of the operator, and not that of the session. */
    if (text_equal(member, "uid"))
        return !record_is(record, "kill") && !record_is(record, "approval");
    for (size_t i = 0; i < ARRAY_SIZE(shared_members); i++) {
        if (text_equal(member, shared_members[i]))
            return true;
    }
    return false;
}

static char *key_of(const char *member)
{
    for (size_t i = 0; i < ARRAY_SIZE(standard_keys); i++) {
        if (text_equal(member, standard_keys[i].member))
            return memory_copy(standard_keys[i].key);
    }
    return memory_format("forkfence.%s", member);
}

void attributes_add_record(struct buffer *message, unsigned field, const struct record *record)
{
    for (size_t i = 0; i < record->member_count; i++) {
        char member[RECORD_ID_SIZE];

        record_read_id(record->members[i].key, member);
        if (!*member || is_shared(record, member))
            continue;

        CLEANUP(freep) char *key = key_of(member);

        attributes_add_json(message, field, key, record->members[i].value);
    }
}
