/* Whether a call can have no fate but its reply, which then need not wait for the daemon. */
#pragma once

#include "protocol/fields.h"

struct fast_reply {
    void *page; /* the probe's activity counters, read-only; NULL if the daemon has lent none */
    uint32_t place;
};

/* What a verdict says: that the session had no job and no note, and its activity counter then. */
struct activity_mark {
    bool fast_reply;
    int64_t activity; /* -1 without a probe */
};

/* Borrows `fd`, which came with `ready`. */
void fast_reply_watch(struct fast_reply *fast_reply, const cJSON *ready, int fd);
void fast_reply_release(struct fast_reply *fast_reply);

struct activity_mark fast_reply_read_mark(const cJSON *verdict);
bool fast_reply_is_safe(const struct fast_reply *fast_reply, struct activity_mark mark);
