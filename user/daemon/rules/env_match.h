/* The environment and directory of a job's first process, for `match`. They are never logged, and are kept
 * only until its argv has been read. */
#pragma once

#include "base/buffer.h"
#include "base/table.h"
#include "daemon/rules/argv_match.h"

struct surroundings {
    struct buffer entries; /* "NAME=VALUE", each ended by NUL; the directory is one with no name */
};

/* From an EVENT_SURROUNDINGS, whose first `environment_length` bytes are the environment. */
void surroundings_read(struct surroundings *surroundings, const char *bytes, size_t length,
                       size_t environment_length, bool truncated);
void surroundings_release(struct surroundings *surroundings);

/* Appends each value in which an argument of these calls shows, unless it is `ambient`. Those in which none
 * shows become ambient: the server hands them to its children whatever the call. */
void surroundings_sift(const struct surroundings *surroundings, struct table *ambient,
                       const struct match_words *const *calls, size_t count, struct buffer *telling);
