/* The destroy calls that the gate makes itself. They pass no rule, and the client sees nothing of them. */
#pragma once

#include "gate/sandboxes/own_requests.h"

enum {
    DESTROY_CALL_TIMEOUT_MS = 60000,
};

struct destroy_calls {
    struct gate_client *client;
    struct own_requests *own_requests;
    TAILQ_HEAD(, destroy_call) list;
};

/* Acts on one of the daemon's `orders`. */
void destroy_calls_begin(struct destroy_calls *destroy_calls, const cJSON *order);
/* Returns whether it was the reply to one. */
bool destroy_calls_see_reply(struct destroy_calls *destroy_calls, const struct reply *reply);
/* Reports as failed those that have had no reply for `patience` milliseconds. */
void destroy_calls_expire(struct destroy_calls *destroy_calls, int64_t timeout_ms);
