/* A message to the daemon that is kept until it is answered, so that it can be repeated to the next one. */
#pragma once

#include "base/list.h"
#include "protocol/channel.h"
#include "protocol/fields.h"

/* The `rule` of a call that was refused because no daemon answered. */
#define RULE_UNAVAILABLE "unavailable"

/* `answer` is NULL if the daemon stayed silent; should it answer after all, a second call follows. */
typedef void question_callback(void *context, int64_t number, const cJSON *answer);

question_callback question_ignore;

struct question {
    TAILQ_ENTRY(question) entry;
    cJSON *message;
    const char *op;
    const char *answer; /* its op; NULL if none is due */
    int64_t number;
    int64_t deadline;
    bool expired;
    bool sent;
    question_callback *callback;
    void *context;
};

/* Takes over `message`. It expires after `wait_ms`, or later if the daemon needs long for its kind. */
struct question *question_new(cJSON *message, int64_t wait_ms, question_callback *callback, void *context);
void question_free(struct question *question);
bool question_is(const struct question *question, const char *op);

/* Also passes `fd`, unless it is negative. */
void question_send(struct question *question, struct channel *channel, int fd);
/* Turns an `admit` that no daemon has seen into the `deny` that records its refusal. */
void question_withdraw(struct question *question);
