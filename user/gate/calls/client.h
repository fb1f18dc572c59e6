/* Whose calls they are. A session has a client of its own; one whose server serves many MCP sessions has
 * another for each. */
#pragma once

#include "policy/policy.h"
#include "protocol/fields.h"

enum {
    GATE_CLIENT_MAX_NOTES = 32,
};

struct gate_client {
    struct call_table *calls;
    const struct policy *policy;
    int64_t number;                     /* 0 for the session's own */
    const char *grant;                  /* of one that has a number */
    char *notes[GATE_CLIENT_MAX_NOTES]; /* until a tool result carries them */
    size_t note_count;
    size_t notes_dropped;
    const char *end_reason; /* for the audit log, or NULL */
    bool owes_destroys;     /* it has asked for a sandbox that ends with it, and has not destroyed them yet */
};

/* Names the client in a message to the daemon, and returns that. */
cJSON *gate_client_sign(const struct gate_client *client, cJSON *message);
/* Whether a call of its waits, is in flight, or runs as a task. */
bool gate_client_has_calls(const struct gate_client *client);
/* Has the daemon end what a client with a number leaves behind. None of its calls may be left. */
void gate_client_leave(struct gate_client *client);
/* The client ends with no daemon to order its destroys. Says so on stderr, if it owes any. */
void gate_client_abandon_sandboxes(struct gate_client *client);
void gate_client_release(struct gate_client *client);

/* Keeps a copy of `text`, which may be NULL, for the next tool result. */
void gate_client_add_note(struct gate_client *client, const char *text);
/* Hands over the oldest note, or returns NULL. */
char *gate_client_take_note(struct gate_client *client);
