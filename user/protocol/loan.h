/* A loan lets a gate repeat a call without waiting for a verdict. Its `admit` and its `end` then go through
 * shared memory, and not through the socket. See docs/internals/loans.md. */
#pragma once

#include "bpf/loan.h"
#include "protocol/messages.h"

/* Whether this `admit` asks for nothing but a budget and counters, so that a loan can begin with it. */
bool loan_suits(const struct control_message *admit);
/* Whether the loan that began with the `admit` in `first` covers this one. */
bool loan_covers(const struct control_message *first, const struct control_message *admit);

/* For the daemon. A loan is opened with its first call in flight. */
void loan_memory_open(struct loan_memory *memory);
void loan_memory_close(struct loan_memory *memory);
/* Moves the messages that the gate has added to `lines`. -EPROTO if the ring's positions are impossible. */
int loan_memory_take(struct loan_memory *memory, struct buffer *lines);

/* For the gate. Adds an `admit` or an `end`, and returns true. Returns false if the loan is closed or its
 * ring is full, and for an `admit` while a call is in flight. */
bool loan_memory_add(struct loan_memory *memory, const struct control_message *message);
/* Whether the daemon has taken every message. `taken` gets how many bytes it has taken. */
bool loan_memory_is_read(const struct loan_memory *memory, uint64_t *taken);
