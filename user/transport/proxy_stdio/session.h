/* A session with a stdio server of its own. A grant's modern requests share one. */
#pragma once

#include "base/io/line_reader.h"
#include "gate/rpc/request.h"
#include "transport/proxy/response.h"
#include "transport/stdio/server_stdin.h"

/* The message of one POST, and the way back to whoever sent it. It lasts as long as its requests do. */
struct post {
    struct route route; /* first, so that it converts to the whole */
    struct booth *booth;
    TAILQ_ENTRY(post) entry;
    enum {
        POST_QUEUED,
        POST_WITH_GATE,
        POST_SENT,
    } state;
    struct stream stream;
    struct buffer line;  /* until the gate has had it */
    struct buffer id;    /* as the client sent it */
    struct buffer token; /* the same, of its progress */
    char alias[24];      /* in a shared booth, what the server knows for both */
    bool is_batch;
    bool initializes;
    bool discovers;
    bool lasting;
    bool internal; /* the proxy's own, with no client */
};

struct booth {
    struct seat seat; /* first, so that it converts to the whole */
    bool shared;
    struct session session;
    struct event *wake;
    TAILQ_HEAD(post_list, post) posts; /* oldest first */
    uint64_t last_number;
    struct stream news;        /* the session's GET */
    struct exchange *farewell; /* its DELETE */
    bool died;                 /* it ends though nobody asked for that */
    bool over;                 /* what is still asked fails */

    bool connected; /* the rest has been set up */
    struct route route;
    struct gate gate;
    struct feed feed;
    struct line_reader reader;
    struct partial_message partial; /* of a line that is too long */
    bool post_with_gate;
    bool line_with_gate;
};

/* Opens a session for the visit, which gets its seat. */
struct booth *booth_new(struct proxy *proxy, struct visit *visit);

static inline void booth_wake(struct booth *booth)
{
    event_active(booth->wake, EV_TIMEOUT, 0);
}

/* Takes over the visit's exchange. */
void post_new(struct booth *booth, struct visit *visit);
/* Gives a GET the events after the one numbered `after`, or an error if the reply is no longer kept. */
void post_resume(struct post *post, struct visit *visit, uint64_t after);
void post_give_to_gate(struct post *post);
/* Ends what has nothing more to wait for, and cancels what nobody waits for. */
void posts_settle(struct booth *booth);
/* Answers every request with an error that gives `cause`, and frees every post. */
void posts_fail(struct booth *booth, const char *cause);
/* One message, from the server or the gate. */
void post_deliver(struct post *post, struct json message);

/* Finds the stream for one message of the server's. */
void dispatch(struct booth *booth, struct json message);
