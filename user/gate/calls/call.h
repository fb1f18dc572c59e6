/* The life of a call, from the policy's verdict to its end, whatever transport carries it. Its fate is the
 * daemon's last word on it: whether it was stopped, and any notes for the agent. */
#pragma once

#include "gate/calls/client.h"
#include "gate/calls/host_policy.h"
#include "gate/calls/pacing.h"
#include "gate/calls/queue_rule.h"
#include "gate/calls/room.h"
#include "gate/link/fast_reply.h"
#include "mcp/match_args.h"
#include "mcp/traceparent.h"

#define CALL_VIOLATION "forkfence: policy violation: "

enum gate_call_state {
    CALL_HELD,          /* for approval */
    CALL_QUEUED,        /* until its turn comes */
    CALL_AWAITING_ROOM, /* in the queue, after a verdict that had `wait` */
    CALL_ADMITTING,     /* the daemon has been asked */
    CALL_DENIED,
    CALL_RUNNING,
    CALL_STOPPED, /* by the daemon, and not yet ended */
    CALL_ENDING,  /* its fate has been asked for */
    CALL_ENDED,
};

struct gate_call {
    struct queue_entry entry; /* first, so that it converts to the whole */
    struct call_table *calls;
    struct gate_client *client;
    int64_t number;
    enum gate_call_state state;
    bool admitted; /* false for a call that runs only because of --observe */
    bool waited;
    bool is_from_hook; /* this and the next: see struct gate_call_options */
    const struct shell_command *command;
    int64_t queued_at;  /* when it began to wait for approval or for its turn, or 0 */
    int64_t asked_us;   /* this and the next stay 0 unless the daemon has a dashboard */
    int64_t latency_us; /* from then until its verdict */
    struct activity_mark mark;
    struct call_pacing pace;
    struct room_wait room;
    struct pending_approval *approval;
    struct sandbox_effects *effects; /* kept until it is forwarded; NULL unless it concerns a sandbox */
    char *tool;
    char *request_id; /* as sent, or NULL */
    struct traceparent traceparent;
    struct match_args words;        /* kept until the daemon is asked */
    struct buffer arguments;        /* kept while it waits, because the ceiling may change meanwhile */
    struct json borrowed_arguments; /* the owner's, until the first verdict */
    struct resources resources;
    char *text; /* tells the agent why the call was denied or stopped, or is NULL */
    struct stack_verdict verdict;
    struct host_policy *ceiling; /* which the verdict points into */
    void (*changed)(void *owner);
    void (*waits)(void *owner, const char *text);
    void *owner;
};

/* Runs over the calls of a struct queue_list. The body may remove `call`, and no other. */
// NOLINTBEGIN(bugprone-macro-parentheses): `call` is being declared
#define CALL_FOREACH(call, list) \
    for (struct gate_call *call = (struct gate_call *)TAILQ_FIRST(&(list)->entries), *next_##call; \
         call && (next_##call = (struct gate_call *)TAILQ_NEXT(&call->entry, link), 1); call = next_##call)
// NOLINTEND(bugprone-macro-parentheses)

static inline bool gate_call_is_waiting(const struct gate_call *call)
{
    return call->state == CALL_HELD || call->state == CALL_QUEUED || call->state == CALL_AWAITING_ROOM;
}

struct gate_call_options {
    const char *tool;
    struct json id;        /* may be absent */
    struct json arguments; /* must last for as long as the call is first in CALL_ADMITTING */
    size_t size;           /* of what the owner must keep if the call waits */
    struct traceparent traceparent;
    bool in_batch;
    bool is_from_hook; /* the gate does not carry it, so it is never queued and makes no sandbox */
    const struct shell_command *command; /* NULL unless an agent's shell is to run it; borrowed */
    /* Unless NULL, it is told of each later state that the owner did not bring about. It may free the call.
     */
    void (*changed)(void *owner);
    /* Is told each time the daemon says that the call waits for room, before it begins or while it is paused.
     * It must not free the call. If it is NULL, the daemon may not make the call wait before it begins. */
    void (*waits)(void *owner, const char *text);
    void *owner;
};

/* Judges a call, and then denies it, queues it, or asks the daemon to admit it. */
struct gate_call *gate_call_start(struct gate_client *client, const struct gate_call_options *options);
/* Asks for the call's fate, unless the reply can go without. If the call is freed before the fate comes, a
 * stop reaches the agent as a note. */
void gate_call_end(struct gate_call *call, const char *outcome);
/* Ends at once a call whose fate no longer matters. */
void gate_call_dismiss(struct gate_call *call, const char *outcome);
/* The daemon has stopped the call's processes. Accepts NULL. */
void gate_call_mark_stopped(struct gate_call *call, const char *text);
/* Passes on the daemon's sentence about what the call waits for. Accepts NULL. */
void gate_call_tell_wait(struct gate_call *call, const char *text);
/* Whether it runs, and nothing has happened in its session that its reply would have to tell. */
bool gate_call_is_quiet(const struct gate_call *call);
void gate_call_free(struct gate_call *call);
DEFINE_CLEANUP(struct gate_call *, gate_call_free)

/* The rest is for the other files of this folder. */

/* Asks the daemon for the call's budget and counters. */
void gate_call_admit(struct gate_call *call);
/* Ends the call in the daemon, and keeps only the notes of its fate. */
void gate_call_forget(struct gate_call *call, const char *outcome);
/* An answer_callback for OP_END, which adds the fate's notes to those of `client`. */
void gate_call_keep_notes(void *client, int64_t number, const struct control_message *answer);
/* Each takes over `text`, which is for the agent. */
void gate_call_set_text(struct gate_call *call, char *text);
void gate_call_deny(struct gate_call *call, char *text);
/* Judges a call that has waited by the present ceiling. Returns false if that denies it. */
bool gate_call_review(struct gate_call *call);
/* Puts the call in the audit log as denied by `rule`. */
void gate_call_record_denial(const struct gate_call *call, const char *rule);
void gate_call_notify_owner(struct gate_call *call);
/* `rule` may be NULL. */
struct call_summary gate_call_summary(const struct gate_call *call, const char *rule);
