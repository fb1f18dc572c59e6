/* A message to the daemon that is kept until it is answered, so that it can be repeated to the next daemon. A
 * message that has no answer is kept only until it is sent. Private to the link. */
#pragma once

#include "base/list.h"
#include "gate/link/link.h"
#include "protocol/channel.h"

struct pending_request {
    TAILQ_ENTRY(pending_request) entry;
    struct control_message *message;
    int64_t number;
    int64_t deadline;
    bool expired;
    bool sent;
    answer_callback *callback;
    void *context;
};

/* Copies `message`. It expires after `wait_ms`, or later if its op needs longer. */
struct pending_request *pending_request_new(const struct control_message *message, int64_t wait_ms,
                                            answer_callback *callback, void *context);
void pending_request_free(struct pending_request *request);

static inline bool pending_request_is(const struct pending_request *request, enum control_op op)
{
    return request->message->op == op;
}

/* The op of its answer, or OP_UNKNOWN if none is due. */
enum control_op pending_request_answer(const struct pending_request *request);

/* Also passes `fd`, unless it is negative. */
void pending_request_send(struct pending_request *request, struct channel *channel, int fd);
/* Turns an `admit` that no daemon has seen into the `deny` that records its refusal. */
void pending_request_withdraw(struct pending_request *request);
