/* Remembers what earlier records of a log have said about the session and the call that a record belongs
 * to. */
#pragma once

#include "audit/record.h"
#include "base/lru_cache.h"

struct audit_context_session {
    uid_t uid;
    bool observe;
    bool probed;
    bool is_agent; /* its calls are an agent's commands */
    const char *grant;
    char name[];
};

struct audit_context_call {
    bool ran;       /* it was forwarded */
    bool measured;  /* as far as is known, its usage was counted */
    bool repeated;  /* it was held, and has had its second call.start */
    unsigned marks; /* bits for the caller's own use */
    char tool[];
};

struct audit_context {
    struct lru_cache sessions;
    struct lru_cache open; /* kept apart from `ended`, so that short calls cannot evict a long one */
    struct lru_cache ended;

    /* The session and the call of the last record. Each is NULL if its start is not in the log, or is too far
     * back. */
    const struct audit_context_session *session;
    struct audit_context_call *call;
};

struct audit_context audit_context_begin(void);
void audit_context_release(struct audit_context *context);
void audit_context_update(struct audit_context *context, const struct record *record);
/* Steps through the calls that a shared job may belong to. Zero `at` first. This invalidates
 * `context->call`. */
struct audit_context_call *audit_context_next_candidate(struct audit_context *context,
                                                        const struct record *record, struct json *at);
/* The user whom the record counts for: its `owner`, or else its session's uid. -1 if neither is known. */
int64_t audit_context_owner(const struct audit_context *context, const struct record *record);
/* Whether the last record is from the server with that name. A NULL name matches every record. */
bool audit_context_is_of(const struct audit_context *context, const char *name);
