/* Where calls wait, in order, until they may go. It knows nothing of transports. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "base/list.h"
#include "policy/resources.h"

enum {
    TURNSTILE_MAX_CALLS = 256,
    TURNSTILE_MAX_BYTES = 64 << 20, /* of their messages */
};

struct call;
struct party;

TAILQ_HEAD(call_line, call);

struct turnstile {
    struct event_base *base;
    struct event *stir;
    struct call_line waiting; /* held or queued, oldest first */
    size_t waiting_count;
    size_t waiting_bytes;
    struct call_line in_flight;
    size_t in_flight_count;
    struct resources session_limits; /* over the policy's resources.session */

    /* For idle_timeout. */
    size_t awaited_replies; /* to the client's requests, whatever their method */
    int64_t last_activity;
};

/* A call's place at the turnstile. */
struct ticket {
    struct call_line *line; /* NULL if it is in neither */
    TAILQ_ENTRY(call) entry;
    size_t size; /* of its message */
};

/* Zero it first. */
void turnstile_init(struct turnstile *turnstile, struct event_base *base);
void turnstile_release(struct turnstile *turnstile);

/* Whether a call that has just come may go without waiting. */
bool turnstile_is_open(struct call *call);
/* Gives it the last place in the line, or returns false if the line is full. */
bool turnstile_wait(struct call *call);
/* Counts it as in flight. */
void turnstile_pass(struct call *call);
/* Gives up its place, in the line or in flight, if it has one. */
void turnstile_leave(struct call *call);
/* To be called when something has changed that may let a queued call go. It goes from the event loop. */
void turnstile_stir(struct turnstile *turnstile);
/* Notes that a message has passed, in either direction, or that a call or a request has ended. */
void turnstile_note_activity(struct turnstile *turnstile);
/* Refuses the calls that await approval, and with `all` the queued ones too: those of `party`, or with
 * NULL everyone's. */
void turnstile_turn_away(struct turnstile *turnstile, const struct party *party, bool all);
