/* The gate's side of the control socket. Each request is answered or times out, and nothing blocks. */
#pragma once

#include <event2/event.h>

#include "gate/link/fast_reply.h"
#include "protocol/messages.h"

struct link;

/* `answer` is NULL if the daemon stayed silent. Should it answer after all, a second call follows. */
typedef void answer_callback(void *context, int64_t number, const struct control_message *answer);

answer_callback answer_ignore;

struct link_handlers {
    void (*stopped)(void *context, int64_t number, const char *text);
    /* There may be room now for a call whose verdict had `wait`. */
    void (*room)(void *context, int64_t number);
    /* A call in flight is paused. */
    void (*waiting)(void *context, int64_t number, const char *text);
    /* An operator has decided a held call. */
    void (*decision)(void *context, const struct decision_message *decision);
    /* The daemon has learned whether a tool spawns. */
    void (*spawns)(void *context, const char *tool, bool spawns);
    /* Tells whether the host has a ceiling now, and lends the descriptor that came with it, or -1. */
    void (*ceiling)(void *context, bool present, int fd);
    /* Takes an OP_REREAD or an OP_SWITCH. */
    void (*reload)(void *context, const struct control_message *message);
    /* Fills in the `resume` for a new connection. `calls` is an array of int64_t with the calls whose fate
     * has been asked for. The handler appends those that still run, and the link adds them all to `resume`.
     */
    void (*resume)(void *context, struct resume_message *resume, struct buffer *calls);
    /* A new daemon has taken the session over. */
    void (*resumed)(void *context);
    /* No handler is called after this one. `reason` is the text of the daemon's `error`, or NULL if it just
     * went away. */
    void (*lost)(void *context, const char *reason);
};

/* Takes over `fd`. The daemon has `wait_ms` to answer a request. */
struct link *link_new(struct event_base *base, int fd, int64_t wait_ms, const struct link_handlers *handlers,
                      void *context);
void link_free(struct link *link);
/* From now on, a connection that drops is made again, until the session closes. Borrows `address`. */
void link_persist(struct link *link, const char *address);
/* Closes the socket for good. What is still unanswered times out. */
void link_hang_up(struct link *link);

/* Sends a message that has no answer. It is dropped if the daemon is silent. */
void link_send(struct link *link, const struct control_message *message);
/* Sends a message that has an answer, and repeats it to a new daemon until that comes. `callback` is called
 * from the event loop, never from here, and `context` must live until it has run for the last time. */
void link_request(struct link *link, const struct control_message *message, answer_callback *callback,
                  void *context);
void link_request_fd(struct link *link, const struct control_message *message, int fd,
                     answer_callback *callback, void *context);
/* Whether nothing has happened in the session since the verdict that gave `mark`. */
bool link_allows_fast_reply(const struct link *link, struct activity_mark mark);
/* Whether the daemon that is connected now knows OP_QUEUED and OP_TOLD, and has a use for them. */
bool link_takes_reports(const struct link *link);
/* Only after one of these two has returned true. The message is written once the caller is back in the event
 * loop, and is never repeated to another daemon. */
void link_send_soon(struct link *link, const struct control_message *message);
/* If a loan covers this `admit`, leaves it for the daemon to read later, sets `mark` as a verdict would, and
 * returns true. The call may then go to the server at once. */
bool link_admit_under_loan(struct link *link, const struct control_message *admit,
                           struct activity_mark *mark);
/* Drops the answers that would go to `context`. */
void link_forget(struct link *link, const void *context);

/* Hands `listen` each OP_RECORD and OP_SYNC, which only a tap gets, and each OP_NOTE for an agent. */
void link_listen(struct link *link, void (*listen)(void *context, const struct control_message *message),
                 void *context);
/* Hands over the descriptor that came with an answer, or returns -1. */
int link_take_fd(struct link *link);

/* If the connection is down, tries to make it now. Returns whether there is one. */
bool link_connect(struct link *link);
/* Whether the daemon has a dashboard, and so wants to be told of tools and latencies. */
bool link_is_watched(const struct link *link);
/* Whether the daemon has answered without `full_ledger`, as one does that still runs from before an upgrade.
 */
bool link_has_old_ledger(const struct link *link);
/* False once the session is closing or lost. Also false after a request has timed out, until a daemon next
 * sends a message or takes a connection. While it is false, requests time out at once. */
bool link_is_up(const struct link *link);
