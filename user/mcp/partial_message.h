/* What can be told of a message that is malformed, or too long to hold: its id and its kind. */
#pragma once

#include "mcp/json_lenient.h"

/* Zero before the first byte. */
struct outline {
    bool has_method;
    bool has_result;
    bool has_error;
    struct buffer id;

    enum {
        OUTLINE_BEFORE,
        OUTLINE_KEY,
        OUTLINE_ID,
        OUTLINE_VALUE,
        OUTLINE_AFTER,
    } place;
    struct skim skim;
    struct buffer part;
};

void outline_release(struct outline *outline);
/* Reads the next bytes, and keeps a bounded number of them. */
void outline_add(struct outline *outline, const char *bytes, size_t length);
bool outline_is_reply(const struct outline *outline);
/* The last id so far, or absent if that is not a valid one. */
struct json outline_id(const struct outline *outline);
