/* New calls that their gates hold until there is room for them to start. */
#pragma once

#include "daemon/conn/feature.h"
#include "daemon/waiting/levels.h"

struct held_call {
    TAILQ_ENTRY(held_call) link;
    struct session *session;
    int64_t number;
    char *tool;
    struct limits limits;
    uint64_t turn;    /* see wait_turn() */
    int64_t since;    /* when it was first held */
    int64_t asked_at; /* when its gate last asked */
    bool is_let_in;   /* it has room, and its gate is about to ask again */
    bool is_stopped;  /* by an operator */
    char *cause;      /* as in struct call_wait; NULL unless it has been held */

    struct wait_level *level; /* valid during a round */
};

struct held_calls {
    TAILQ_HEAD(held_list, held_call) list; /* by their turns */
    uint64_t served;
};

/* NULL if there is none. */
struct held_call *held_find(const struct held_calls *held, const struct session *session, int64_t number);
/* Finds the call that a gate asks about, or adds it. */
struct held_call *held_note_request(struct held_calls *held, struct session *session,
                                    const struct admit_message *admit);
/* Sends the verdict on a call that must wait on, or that an operator has stopped. Returns false for one that
 * has room, and is to be decided as usual. */
bool held_answer(const struct held_call *call, const struct client *client,
                 const struct admit_message *admit);
/* Marks the session's call with this id as stopped by an operator. Returns whether there is one. */
bool held_stop(struct held_calls *held, const struct session *session, const char *id);
void held_remove(struct held_calls *held, struct held_call *call);
void held_remove_session(struct held_calls *held, const struct session *session);

/* The two steps of a round, before and after wait_plan(). The second lets in those that have room. */
void held_find_levels(struct held_calls *held, struct table *levels, int64_t now);
void held_let_in(struct held_calls *held, int64_t now);

/* Appends a description of each call of the session that is held. */
void held_list(const struct held_calls *held, const struct session *session, cJSON *descriptions);
