/* The calls that an agent's hooks have announced, and the notes that wait for a hook to carry them to the
 * model. */
#pragma once

#include "gate/calls/call_table.h"
#include "gate/calls/reports.h"
#include "profile/dialect.h"

struct announced {
    TAILQ_ENTRY(announced) link;
    struct announcements *all;
    char *key;   /* by which its later hooks name it */
    bool has_id; /* the key is the agent's own id for the call, and not only its tool and command */
    uint64_t input_hash;
    struct gate_call *call;
    struct shell_command *command; /* NULL for a call of an MCP tool */
    int64_t changed_ms;            /* when it was announced, or last changed its state */
    bool ends_at_next;      /* the agent runs no later hook if it fails, and starts no other call meanwhile */
    bool may_go_unanswered; /* the agent runs no later hook for a command that is left in the background */
    size_t hooks;           /* that wait for it */
    struct event *expiry;
};

struct waiting_note {
    char *text;
    int64_t number;      /* of the call that it is about, or 0 */
    int64_t last_number; /* of the newest call that had been announced when it came */
    int64_t came_ms;
};

struct announcements {
    struct call_table *calls;
    struct event *wake; /* made active whenever a call or the notes have changed */
    TAILQ_HEAD(, announced) list;
    size_t count;
    struct waiting_note notes[GATE_CLIENT_MAX_NOTES];
    size_t note_count;
    size_t notes_dropped;
};

void announcements_init(struct announcements *all, struct call_table *calls, struct event *wake);
void announcements_release(struct announcements *all);

/* Judges the call, unless another hook has announced it already. NULL if it is neither a command nor an MCP
 * call. */
struct announced *announced_begin(struct announcements *all, const struct profile *profile,
                                  const struct hook_request *request);
/* The call that a later hook is about, or NULL. */
struct announced *announced_find(const struct announcements *all, const struct hook_request *request);
/* Why it must not run, or NULL if it may. Only for a call that has been decided. */
const char *announced_denial(const struct announced *announced);
/* Tells the daemon that the call is over, if it does not know that yet. */
void announced_end(struct announced *announced, const char *outcome);
/* No call that has been admitted so far is still going to start. */
void announcements_give_up(struct announcements *all);
void announced_free(struct announced *announced);

void announcements_add_note(struct announcements *all, int64_t number, const char *text);
/* Which notes a hook may carry. */
enum note_reach {
    NOTES_OWN,        /* only those of its own call */
    NOTES_UNRESERVED, /* also those that no other call's hook is coming for */
    NOTES_ALL,
};

/* Moves the notes that a hook is to carry into `text`, and adds them to `told`. `own` is the hook's call, and
 * may be NULL. If it returns more than 0, it has moved nothing, and must be asked again after so many
 * milliseconds. */
int64_t announcements_take_notes(struct announcements *all, const struct announced *own,
                                 enum note_reach reach, struct buffer *text, struct told_list *told);
