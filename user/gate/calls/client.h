/* Whose calls they are. A session has a party of its own; one whose server serves many MCP sessions has
 * another for each. */
#pragma once

#include "policy/policy.h"
#include "protocol/fields.h"

enum {
    PARTY_MAX_NOTES = 32,
};

struct party {
    struct calls *calls;
    const struct policy *policy;
    int64_t number;               /* 0 for the session's own */
    const char *grant;            /* of one that has a number */
    char *notes[PARTY_MAX_NOTES]; /* until a tool result carries them */
    size_t note_count;
    size_t notes_dropped;
    const char *end_reason; /* for the audit log, or NULL */
    bool owes_destroys;     /* it has asked for a sandbox that ends with it, and has not destroyed them yet */
};

/* Names the party in a message to the daemon, and returns that. */
cJSON *party_sign(const struct party *party, cJSON *message);
/* Whether a call of its waits, is in flight, or runs as a task. */
bool party_has_calls(const struct party *party);
/* Has the daemon end what a party with a number leaves behind. None of its calls may be left. */
void party_leave(struct party *party);
/* The party ends with no daemon to order its destroys. Says so on stderr, if it owes any. */
void party_abandon_sandboxes(struct party *party);
void party_release(struct party *party);

/* Keeps a copy of `text`, which may be NULL, for the next tool result. */
void party_add_note(struct party *party, const char *text);
/* Hands over the oldest note, or returns NULL. */
char *party_take_note(struct party *party);
