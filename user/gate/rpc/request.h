/* A client's request in flight, and the way by which its answer gets back. */
#pragma once

#include "gate/rpc/gate.h"
#include "mcp/message.h"

enum {
    REQUESTS_MAX = 1 << 16,
    REQUESTS_MAX_ABANDONED = 1024,
    REQUEST_STOPPED_TIMEOUT_MS = 2000, /* for the server to answer a stopped call */
};

enum request_state {
    REQUEST_JUDGED,    /* not forwarded yet */
    REQUEST_QUEUED,    /* its call waits in the queue, or has just left it */
    REQUEST_FORWARDED, /* awaits the server's reply */
    REQUEST_REPLIED,   /* its reply is held until the call's fate is known */
    REQUEST_PASSING,   /* its reply is long, and passes to the client as it arrives */
    REQUEST_ABANDONED, /* the gate has answered, and will drop the server's reply */
};

/* Gathers the answers to a batch that the gate had to take apart. */
struct batch {
    struct route *route;
    size_t awaited;
    struct buffer answers;
    struct told_list told; /* what they tell the agent */
};

/* A message that is held until the daemon has answered about each of its calls. */
struct waiter {
    size_t awaited;
    void (*resume)(struct waiter *waiter);
};

struct request {
    struct gate *gate;
    struct route *route;
    LIST_ENTRY(request) route_entry;
    enum request_state state;
    struct buffer id;       /* as sent; empty for a call that has none */
    struct buffer key;      /* empty unless it is in gate->requests */
    struct gate_call *call; /* NULL for another method */
    enum topic topic;
    struct buffer task; /* the id of the task that it asks about, as sent */
    bool in_batch;
    struct batch *batch;
    struct waiter *waiter;
    struct queued_request *queued;
    struct request_progress *progress; /* NULL unless it is a call with a progress token */
    struct event *timer;
    bool awaited;      /* it counts in the queue's awaited_replies */
    const char *fault; /* unless NULL, why its reply seems not to be coming; static */
    bool abandoned;    /* it is in gate->abandoned */
    TAILQ_ENTRY(request) abandoned_entry;
};

/* No request with this id may be in flight. */
struct request *request_new(struct gate *gate, struct route *route, struct json id);
void request_free(struct request *request);
/* As id_key(), within the scope of `route`, which may be NULL. */
int request_key(const struct route *route, struct json id, struct buffer *key);
struct request *request_find(const struct gate *gate, const struct route *route, struct json id);
struct json request_id(const struct request *request);
struct json request_task(const struct request *request);
void request_set_topic(struct request *request, const struct message *message);
/* Accepts NULL. */
bool request_awaits_reply(const struct request *request);
/* Its call or task has been stopped, or it has a `fault`: the gate answers if the server does not do so soon.
 */
void request_expect_reply(struct request *request);
/* Sends an answer of the gate's own, by the way that the request came. */
void request_answer(struct request *request, const struct buffer *answer);

void request_start_call(struct request *request, const struct message *message, size_t size);
/* Also frees a request that has no id, since no reply will come. */
void request_mark_forwarded(struct request *request);
/* Makes `waiter` wait, if the daemon has yet to answer about this request's call. */
void request_await(struct request *request, struct waiter *waiter);
void request_cancel(struct request *request);
/* For a forwarded request that will get no reply. Answers it with `cause`, unless that is NULL, and frees it.
 * `outcome` is its call's. */
void request_fail(struct request *request, const char *outcome, const char *cause);

/* Call it once the answer that has these texts has gone to the route's to_client(). */
void route_report_told(struct route *route, struct told_list *told);

/* The next three add the texts that they use to the gate's `told`. */

/* Moves the session's notes into text blocks. */
void gate_add_notes(struct gate *gate, struct buffer *blocks);
/* Appends the text blocks that the call's result must carry: its own text, and the session's notes. */
void request_add_blocks(struct request *request, struct buffer *blocks);
/* Appends the gate's own result for a call that was denied or stopped. */
void request_add_failure(struct request *request, struct buffer *out);

/* Sends that result, or adds it to the batch. */
void request_send_failure(struct request *request);

/* Each counts down what is awaited. The last one resumes the waiter, or sends and frees the batch. */
void waiter_release(struct waiter *waiter);
void batch_release(struct batch *batch);
void batch_add(struct batch *batch, const char *answer, size_t length);
