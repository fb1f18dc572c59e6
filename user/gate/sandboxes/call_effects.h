/* The sandboxes that one call creates or destroys, by the ceiling and by the user's policy. */
#pragma once

#include "gate/calls/call.h"
#include "sandbox/parse_reply.h"

struct effect {
    const struct sandbox_kind *kind;
    bool ceiling;
    const struct sandbox_step *create; /* NULL for a destroy */
    char *id;                          /* of a destroy */
};

struct effects {
    const struct gate_client *client;
    struct host_policy *ceiling;
    int64_t number;
    bool holds_slots; /* the daemon may have reserved some */
    struct effect *items;
    size_t count;
};

/* NULL if the call has nothing to do with a sandbox. */
struct effects *sandbox_effects_find(const struct gate_client *client, int64_t number, const char *tool,
                                     struct json arguments);
/* Gives back any slots. Accepts NULL. */
void sandbox_effects_free(struct effects *effects);

/* Asks for the slots in an `admit`. Accepts NULL. */
void sandbox_effects_add_slots(struct effects *effects, cJSON *admit);
/* Whether the call creates a sandbox that is to be destroyed at the session's end. */
bool sandbox_effects_end_with_session(const struct effects *effects);
/* What the agent is told if the slot with this index was not to be had. */
char *sandbox_effects_explain(const struct effects *effects, int64_t index, const char *tool);
void sandbox_effects_release_slots(struct effects *effects);
/* Tells the daemon what the call's final reply shows. */
void sandbox_effects_settle(struct effects *effects, const struct reply *reply);

/* {"kind", "ceiling"}, by which the daemon knows a kind. */
cJSON *sandbox_effect_describe(const struct sandbox_kind *kind, bool ceiling);
/* Sends such a description, which it takes over, as a `sandbox` message. */
void sandbox_effect_report(const struct gate_client *client, cJSON *description, const char *what,
                           const char *id);
/* The members of the `params` of a call that destroys a sandbox. */
char *sandbox_effect_destroy_params(const struct sandbox_kind *kind, const char *id, bool numeric);
