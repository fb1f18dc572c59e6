/* One of the MCP sessions that share a server. It has its own grant, counters, sandboxes and notes. */
#pragma once

#include "daemon/conn/connection.h"

struct party {
    int64_t number;
    char id[CALL_ID_SIZE]; /* SESSION.NUMBER */
    char *grant;
    struct custody *custody; /* NULL until it deals with a sandbox */
    cJSON *notes;            /* for its next tool result */
};

/* Sets session->speaker to the party that a message names, or to NULL. */
int party_hear(struct session *session, const cJSON *message, struct error *error);
/* NULL for 0, and for one that has left. */
struct party *party_find(const struct session *session, int64_t number);
/* The handler of `leave`. */
int party_on_leave(struct peer *peer, const cJSON *message, struct error *error);
/* The session ends. */
void parties_end(struct session *session);
void parties_release(struct session *session);

/* That of the party for which the present message speaks, or else the session's. */
static inline struct custody **party_custody(struct session *session)
{
    return session->speaker ? &session->speaker->custody : &session->custody;
}

/* The grant for which the present message speaks. */
static inline const char *party_grant(const struct session *session)
{
    return session->speaker ? session->speaker->grant : session->grant;
}
