/* The memory that a private daemon, its gate and the probe share while the gate has a loan. See
 * docs/internals/loans.md. */
#pragma once

#include <linux/types.h>

#define LOAN_RING_BYTES 32768

/* The parts of `state`. They are one word, so that a call begins or ends in the same step in which its
 * message is added, and so that neither can happen once the daemon has closed the loan. */
#define LOAN_OPEN 1
#define LOAN_IN_CALL 2
#define LOAN_WRITTEN_SHIFT 2 /* above this, how many bytes the gate has added to the ring */

struct loan_memory {
    __u64 state;
    __u64 taken;                /* how many bytes the daemon has read from the ring */
    char ring[LOAN_RING_BYTES]; /* control messages: an `admit` and then an `end` for each call */
};
