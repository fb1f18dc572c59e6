/* The sandboxes that one call creates or destroys, by the ceiling and by the user's policy. */
#pragma once

#include "gate/calls/call_table.h"
#include "sandbox/parse_reply.h"

struct sandbox_effect {
    const struct sandbox_kind *kind;
    bool ceiling;
    const struct sandbox_step *create; /* NULL for a destroy */
    char *id;                          /* of a destroy */
};

struct sandbox_effects {
    const struct gate_client *client;
    struct host_policy *ceiling;
    int64_t number;
    bool holds_slots; /* the daemon may have reserved some */
    struct sandbox_effect *items;
    size_t count;
};

/* NULL if the call has nothing to do with a sandbox. */
struct sandbox_effects *sandbox_effects_find(const struct gate_client *client, int64_t number,
                                             const char *tool, struct json arguments);
/* Gives back any slots. Accepts NULL. */
void sandbox_effects_free(struct sandbox_effects *effects);

/* Describes the kinds in which an `admit` must reserve a slot, and returns their number. Accepts NULL. */
size_t sandbox_effects_request_slots(struct sandbox_effects *effects, struct kind_description *slots);
/* Whether the call creates a sandbox that is to be destroyed at the session's end. */
bool sandbox_effects_end_with_session(const struct sandbox_effects *effects);
/* What the agent is told if the slot with this index was refused. */
char *sandbox_effects_explain(const struct sandbox_effects *effects, int64_t index, const char *tool);
void sandbox_effects_release_slots(struct sandbox_effects *effects);
/* Tells the daemon what the call's final reply shows. */
void sandbox_effects_settle(struct sandbox_effects *effects, const struct reply *reply);

/* Tells the daemon of a change to one of the client's sandboxes. */
void sandbox_report(const struct gate_client *client, const struct sandbox_message *report);
/* The same for one that no longer exists. `reason` may be NULL. */
void sandbox_report_gone(const struct gate_client *client, const struct sandbox_kind *kind, bool of_ceiling,
                         const char *id, const char *reason);
