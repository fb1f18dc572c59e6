/* What the records of an audit log say has become of a call, and whose it was. */
#pragma once

#include "audit/record.h"

enum {
    PAST_CALL_LONGEST_NAME = 256, /* of a server, a tool or a rule; a longer one is cut */
    PAST_CALL_NO_USER = -1,
};

/* The history stores these numbers. */
enum past_state {
    PAST_OPEN, /* its end is not in the log */
    PAST_OK,
    PAST_ERROR,
    PAST_STOPPED,
    PAST_DENIED,
    PAST_CANCELLED,
    PAST_UNANSWERED,
    PAST_STATE_COUNT,
};

const char *past_state_name(enum past_state state);
/* PAST_STATE_COUNT if there is none of that name. */
enum past_state past_state_find(const char *name);
/* The state in which the record leaves its call, or PAST_OPEN if it does not end it. `observe` is the
 * session's. */
enum past_state past_state_after(const struct record *record, bool observe);

/* What a call has used. It is all zero for one that never ran. */
struct past_usage {
    int64_t cpu_ms;
    int64_t peak_processes;
    int64_t peak_memory_bytes;
    int64_t disk_write_bytes;
};

struct past_usage past_usage_read(const struct record *call_end);

/* A member's text, cut to `most` bytes between two characters, or NULL if it is no string. */
char *past_call_text(const struct record *record, const char *name, size_t most);
/* The name that a report shows for a user. `namespace` may be NULL. This may block, as account_name_user()
 * does. The caller frees the result. */
char *past_call_user_name(int64_t uid, const char *namespace);
/* What the create and the destroy of a sandbox have in common, even if two policies describe it. The caller
 * frees it. */
char *past_call_sandbox_key(const struct record *record);
