/* Finds the id and the kind of a message that is malformed, or too long to hold in memory. */
#pragma once

#include "mcp/json_lenient.h"

/* Zero before the first byte. */
struct partial_message {
    bool has_method;
    bool has_result;
    bool has_error;
    bool has_error_object; /* and not a null, which some servers write beside a result */
    bool has_content;      /* its result has `content` or `structuredContent` */
    bool is_error;         /* its result has `isError: true` */
    bool is_whole;         /* its closing brace has come, and nothing but space after it */
    struct buffer id;

    enum {
        PARTIAL_MESSAGE_BEFORE,
        PARTIAL_MESSAGE_KEY,
        PARTIAL_MESSAGE_ID,
        PARTIAL_MESSAGE_RESULT, /* this and the next: before the value */
        PARTIAL_MESSAGE_ERROR,
        PARTIAL_MESSAGE_IS_ERROR,
        PARTIAL_MESSAGE_VALUE,
        PARTIAL_MESSAGE_AFTER,
    } place;
    bool in_result; /* `place` is among the members of the result */
    struct lenient_cursor cursor;
    struct buffer part;
};

void partial_message_release(struct partial_message *partial);
/* Reads the next bytes, and keeps a bounded number of them. */
void partial_message_add(struct partial_message *partial, const char *bytes, size_t length);
bool partial_message_is_reply(const struct partial_message *partial);
/* The last id so far, or absent if that is not a valid one. */
struct json partial_message_id(const struct partial_message *partial);
