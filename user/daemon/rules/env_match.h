/* The environment and directory of a job's first process, for the evidence `match`. They are kept only
 * until its argv has been read, and nothing of them is logged but a valid TRACEPARENT of an agent's command.
 */
#pragma once

#include "base/buffer.h"
#include "base/table.h"
#include "daemon/rules/argv_match.h"

struct exec_env {
    struct buffer entries; /* "NAME=VALUE", each ended by NUL; the directory is one with no name */
};

/* From an EVENT_EXEC_ENV, whose first `environment_length` bytes are the environment. */
void exec_env_read(struct exec_env *exec_env, const char *bytes, size_t length, size_t environment_length,
                   bool truncated);
void exec_env_release(struct exec_env *exec_env);
/* The value of the variable, or NULL. */
const char *exec_env_get(const struct exec_env *exec_env, const char *name);

/* Appends to `evidence` each value in which an argument of these calls shows, unless `inherited_env` has it.
 * A variable in which none shows goes into `inherited_env`, as one that the server hands to its children
 * whatever the call. */
void exec_env_sift(const struct exec_env *exec_env, struct table *inherited_env,
                   const struct match_words *const *calls, size_t count, struct buffer *evidence);
