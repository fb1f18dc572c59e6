/* The gate's side of a loan (protocol/loan.h). Private to the link. */
#pragma once

#include "gate/link/fast_reply.h"
#include "protocol/channel.h"
#include "protocol/loan.h"

struct gate_loan {
    struct channel *const *channel; /* the link's, which may become NULL */
    struct event *report;
    struct loan_memory *memory;    /* NULL until the daemon has passed it */
    struct control_message *first; /* the `admit` with which the loan began; NULL without a loan */
    struct activity_mark mark;
    int64_t calls_left;
    int64_t until_ms;
    int64_t number; /* of the latest call under the loan, or of the `admit` that may begin one; else 0 */

    /* How much of the ring the daemon had taken, and when it was last seen to keep up. */
    uint64_t taken;
    int64_t kept_up_ms;
};

void gate_loan_init(struct gate_loan *loan, struct event_base *base, struct channel *const *channel);
void gate_loan_release(struct gate_loan *loan);

/* The message is about to go through the socket. The daemon ends a loan when it reads one, so this does too.
 */
void gate_loan_see_message(struct gate_loan *loan, const struct control_message *message);
/* Takes up the loan that the daemon offers with the `admit` in `first`. Borrows `fd`, which came with it. */
void gate_loan_begin(struct gate_loan *loan, const struct loan_message *offer,
                     const struct control_message *first, int fd);

/* If the loan covers the message, each leaves it for the daemon, with the time, and returns true. */
bool gate_loan_admit(struct gate_loan *loan, struct control_message admit);
bool gate_loan_end(struct gate_loan *loan, struct control_message end);
