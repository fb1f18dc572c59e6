/* Tells whether a reply may go to the client without asking the daemon for the call's fate. It may if the
 * session had no job and no note at the verdict, and the probe has counted no activity since. */
#pragma once

#include "protocol/messages.h"

struct fast_reply {
    void *page;     /* the probe's activity counters, read-only; NULL if the daemon has passed none */
    uint32_t index; /* of this session's counter */
};

/* The session's state at a verdict. */
struct activity_mark {
    bool is_quiet;    /* it had no job and no note */
    int64_t activity; /* its counter, or -1 without a probe */
};

/* Borrows `fd`, which came with the answer to `ready`. `index` is negative if that named no counter. */
void fast_reply_watch(struct fast_reply *fast_reply, int64_t index, int fd);
void fast_reply_release(struct fast_reply *fast_reply);

struct activity_mark fast_reply_read_mark(const struct verdict_message *verdict);
bool fast_reply_is_safe(const struct fast_reply *fast_reply, struct activity_mark mark);
