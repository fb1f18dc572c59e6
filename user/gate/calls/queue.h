/* Where calls wait, in order, until they may go. It knows nothing of transports. */
#pragma once

#include <event2/event.h>

#include "gate/calls/queue_rule.h"

struct gate_call;
struct gate_client;

struct call_queue {
    struct event_base *base;
    struct event *recheck;
    struct queue_list waiting; /* for approval, for their turn or for room; in the order of their numbers */
    struct queue_list in_flight;

    /* For idle_timeout. */
    size_t awaited_replies; /* to the client's requests, whatever their method */
    int64_t last_activity;
};

/* Zero it first. */
void call_queue_init(struct call_queue *queue, struct event_base *base);
void call_queue_release(struct call_queue *queue);

/* Whether a call that has just come may go without waiting. */
bool call_queue_lets_pass(struct gate_call *call);
bool call_queue_is_full_for(const struct gate_call *call);
/* Gives the call the last place in the queue. */
void call_queue_wait(struct gate_call *call);
/* Returns a call in flight to its old place in the queue. Later calls cannot take its turn meanwhile. */
void call_queue_put_back(struct gate_call *call);
/* Counts the call as in flight. */
void call_queue_start(struct gate_call *call);
/* Gives up the call's place, waiting or in flight, if it has one. */
void call_queue_leave(struct gate_call *call);
/* Call this after any change that may let a waiting call go. That call then goes from the event loop. */
void call_queue_recheck(struct call_queue *queue);
/* Notes that a message has passed, in either direction, or that a call or a request has ended. */
void call_queue_note_activity(struct call_queue *queue);
/* These two deny a call, and do not tell its owner. */
void call_queue_refuse_as_full(struct gate_call *call);
void call_queue_refuse_at_end(struct gate_call *call);
/* Refuses the calls that await approval, and with `all` the other waiting calls too. It takes only those of
 * `client`, unless that is NULL. */
void call_queue_refuse_waiting(struct call_queue *queue, const struct gate_client *client, bool all);
