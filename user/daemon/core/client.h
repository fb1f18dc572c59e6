/* One of the MCP sessions that share a server. It has its own grant, counters, sandboxes and notes. */
#pragma once

#include "daemon/conn/connection.h"

struct client {
    int64_t number;
    char id[CALL_ID_SIZE]; /* SESSION.NUMBER */
    char *grant;
    struct session_ledger *session_ledger; /* NULL until it deals with a sandbox */
    cJSON *notes;                          /* for its next tool result */
};

/* Sets session->speaker to the client that a message names, or to NULL. */
int client_hear(struct session *session, const cJSON *message, struct error *error);
/* NULL for 0, and for one that has left. */
struct client *client_find(const struct session *session, int64_t number);
/* The handler of `leave`. */
int client_on_leave(struct connection *connection, const cJSON *message, struct error *error);
/* The session ends. */
void clients_end(struct session *session);
void clients_release(struct session *session);

/* That of the client for which the present message speaks, or else the session's. */
static inline struct session_ledger **client_session_ledger(struct session *session)
{
    return session->speaker ? &session->speaker->session_ledger : &session->session_ledger;
}

/* The grant for which the present message speaks. */
static inline const char *client_grant(const struct session *session)
{
    return session->speaker ? session->speaker->grant : session->grant;
}
