/* What earlier lines of a log have said of the session and the call that a line is about. */
#pragma once

#include "audit/record.h"
#include "base/lru_cache.h"

struct story_session {
    uid_t uid;
    bool observe;
    bool probed;
    const char *grant;
    char name[];
};

struct story_call {
    bool ran;       /* it was forwarded */
    bool measured;  /* as far as is known, its usage was counted */
    bool repeated;  /* it was held, and has had its second call.start */
    unsigned marks; /* the caller's */
    char tool[];
};

struct story {
    struct recall sessions;
    struct recall open; /* apart, so that no number of short calls pushes out a long one */
    struct recall ended;

    /* Of the last entry. Each is NULL if its start is not in the log, or too far back. */
    const struct story_session *session;
    struct story_call *call;
};

struct story story_begin(void);
void story_release(struct story *story);
void story_hear(struct story *story, const struct entry *entry);
/* Steps through the calls that a shared job may belong to. Zero `at` first. It ends `story->call`. */
struct story_call *story_next_candidate(struct story *story, const struct entry *entry, struct json *at);
/* Whether the last entry is of the server with that name. Every entry is of NULL. */
bool story_is_of(const struct story *story, const char *name);
