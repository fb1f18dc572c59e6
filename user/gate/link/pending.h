/* A message to the daemon that is kept until it is answered, so that it can be repeated to the next one. */
#pragma once

#include "base/list.h"
#include "protocol/channel.h"
#include "protocol/fields.h"

/* The `rule` of a call that was refused because no daemon answered. */
#define RULE_UNAVAILABLE "unavailable"

/* `answer` is NULL if the daemon stayed silent; should it answer after all, a second call follows. */
typedef void answer_callback(void *context, int64_t number, const cJSON *answer);

answer_callback answer_ignore;

struct pending_request {
    TAILQ_ENTRY(pending_request) entry;
    cJSON *message;
    const char *op;
    const char *answer; /* its op; NULL if none is due */
    int64_t number;
    int64_t deadline;
    bool expired;
    bool sent;
    answer_callback *callback;
    void *context;
};

/* Takes over `message`. It expires after `wait_ms`, or later if the daemon needs long for its kind. */
struct pending_request *pending_request_new(cJSON *message, int64_t wait_ms, answer_callback *callback,
                                            void *context);
void pending_request_free(struct pending_request *request);
bool pending_request_is(const struct pending_request *request, const char *op);

/* Also passes `fd`, unless it is negative. */
void pending_request_send(struct pending_request *request, struct channel *channel, int fd);
/* Turns an `admit` that no daemon has seen into the `deny` that records its refusal. */
void pending_request_withdraw(struct pending_request *request);
