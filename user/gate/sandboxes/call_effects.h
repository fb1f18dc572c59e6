/* The sandboxes that one call creates or destroys, by the ceiling and by the user's policy. */
#pragma once

#include "gate/calls/call.h"
#include "sandbox/parse_reply.h"

struct stake {
    const struct sandbox_kind *kind;
    bool ceiling;
    const struct sandbox_step *create; /* NULL for a destroy */
    char *id;                          /* of a destroy */
};

struct stakes {
    const struct party *party;
    struct host_policy *ceiling;
    int64_t number;
    bool holds_slots; /* the daemon may have reserved some */
    struct stake *items;
    size_t count;
};

/* NULL if the call has nothing to do with a sandbox. */
struct stakes *stakes_find(const struct party *party, int64_t number, const char *tool,
                           struct json arguments);
/* Gives back any slots. Accepts NULL. */
void stakes_free(struct stakes *stakes);

/* Asks for the slots in an `admit`. Accepts NULL. */
void stakes_add_slots(struct stakes *stakes, cJSON *admit);
/* Whether the call creates a sandbox that is to be destroyed at the session's end. */
bool stakes_end_with_session(const struct stakes *stakes);
/* What the agent is told if the slot with this index was not to be had. */
char *stakes_explain(const struct stakes *stakes, int64_t index, const char *tool);
void stakes_release_slots(struct stakes *stakes);
/* Tells the daemon what the call's final reply shows. */
void stakes_settle(struct stakes *stakes, const struct reply *reply);

/* {"kind", "ceiling"}, by which the daemon knows a kind. */
cJSON *stake_describe(const struct sandbox_kind *kind, bool ceiling);
/* Sends such a description, which it takes over, as a `sandbox` message. */
void stake_report(const struct party *party, cJSON *description, const char *what, const char *id);
/* The members of the `params` of a call that destroys a sandbox. */
char *stake_destroy_params(const struct sandbox_kind *kind, const char *id, bool numeric);
