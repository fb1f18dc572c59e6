/* Where calls wait, in order, until they may go. It knows nothing of transports. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "base/list.h"
#include "policy/resources.h"

enum {
    CALL_QUEUE_MAX_CALLS = 256,
    CALL_QUEUE_MAX_BYTES = 64 << 20, /* of their messages */
};

struct gate_call;
struct gate_client;

TAILQ_HEAD(call_line, gate_call);

struct queue {
    struct event_base *base;
    struct event *recheck;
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

/* A call's place at the queue. */
struct queue_entry {
    struct call_line *line; /* NULL if it is in neither */
    TAILQ_ENTRY(gate_call) entry;
    size_t size; /* of its message */
};

/* Zero it first. */
void call_queue_init(struct queue *queue, struct event_base *base);
void call_queue_release(struct queue *queue);

/* Whether a call that has just come may go without waiting. */
bool call_queue_is_open(struct gate_call *call);
/* Gives it the last place in the line, or returns false if the line is full. */
bool call_queue_wait(struct gate_call *call);
/* Counts it as in flight. */
void call_queue_pass(struct gate_call *call);
/* Gives up its place, in the line or in flight, if it has one. */
void call_queue_leave(struct gate_call *call);
/* To be called when something has changed that may let a queued call go. It goes from the event loop. */
void call_queue_recheck(struct queue *queue);
/* Notes that a message has passed, in either direction, or that a call or a request has ended. */
void call_queue_note_activity(struct queue *queue);
/* Refuses the calls that await approval, and with `all` the queued ones too: those of `party`, or with
 * NULL everyone's. */
void call_queue_refuse_waiting(struct queue *queue, const struct gate_client *client, bool all);
