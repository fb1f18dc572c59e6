/* A call for which the daemon has no room yet. It waits in the queue, and the daemon is asked again. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

struct gate_call;

struct room_wait {
    int64_t since;       /* the first verdict that had `wait`; 0 if there was none */
    struct event *timer; /* exists from such a verdict until the daemon is next told about the call */
};

/* For a verdict that has `wait`. Puts the call back into the queue, or denies it. */
void room_wait_begin(struct gate_call *call, const char *text);
/* Lets the call leave the queue again. Accepts NULL, and a call in any state. */
void room_wait_retry(struct gate_call *call);
/* The daemon is about to be asked for a verdict. Returns how long the call has waited for room. */
int64_t room_wait_end(struct gate_call *call);
/* Tells the daemon that the call no longer waits. Does nothing for a call that does not wait for room. */
void room_wait_withdraw(struct gate_call *call);
