/* The destroy calls that the gate makes itself. They pass no rule, and the client sees nothing of them. */
#pragma once

#include "gate/sandboxes/own_requests.h"

enum {
    DESTROY_CALL_TIMEOUT_MS = 60000,
};

struct errands {
    struct party *party;
    struct voice *voice;
    TAILQ_HEAD(, errand) list;
};

/* Acts on one of the daemon's `orders`. */
void errands_begin(struct errands *errands, const cJSON *order);
/* Returns whether it was the reply to one. */
bool errands_see_reply(struct errands *errands, const struct reply *reply);
/* Reports as failed those that have had no reply for `patience` milliseconds. */
void errands_expire(struct errands *errands, int64_t timeout_ms);
