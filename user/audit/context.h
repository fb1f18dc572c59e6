/* What earlier lines of a log have said of the session and the call that a line is about. */
#pragma once

#include "audit/record.h"
#include "base/lru_cache.h"

struct audit_context_session {
    uid_t uid;
    bool observe;
    bool probed;
    const char *grant;
    char name[];
};

struct audit_context_call {
    bool ran;       /* it was forwarded */
    bool measured;  /* as far as is known, its usage was counted */
    bool repeated;  /* it was held, and has had its second call.start */
    unsigned marks; /* the caller's */
    char tool[];
};

struct audit_context {
    struct lru_cache sessions;
    struct lru_cache open; /* apart, so that no number of short calls pushes out a long one */
    struct lru_cache ended;

    /* Of the last entry. Each is NULL if its start is not in the log, or too far back. */
    const struct audit_context_session *session;
    struct audit_context_call *call;
};

struct audit_context audit_context_begin(void);
void audit_context_release(struct audit_context *context);
void audit_context_hear(struct audit_context *context, const struct audit_line *entry);
/* Steps through the calls that a shared job may belong to. Zero `at` first. It ends `context->call`. */
struct audit_context_call *audit_context_next_candidate(struct audit_context *context,
                                                        const struct audit_line *entry, struct json *at);
/* Whether the last entry is of the server with that name. Every entry is of NULL. */
bool audit_context_is_of(const struct audit_context *context, const char *name);
