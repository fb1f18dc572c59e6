/* A client is the sender of calls. A session has a client of its own. One whose server serves many MCP
 * sessions has another for each, with its own grant, counters, sandboxes and notes. */
#pragma once

#include "daemon/core/events.h"
#include "daemon/core/notes.h"

enum {
    SESSION_ID_SIZE = 13,
    CALL_ID_SIZE = SESSION_ID_SIZE + 21,
};

struct client {
    struct session *session;
    int64_t number;        /* 0 for the session's own */
    char id[CALL_ID_SIZE]; /* SESSION.NUMBER, or the session's id for its own */
    char *grant;
    struct notes notes; /* for its next tool result. Those of the session's own go with any client's. */
    void *subscriber_data[MAX_SUBSCRIBERS];
};

/* The session's own for 0. NULL for one that has left, or has never been there. */
struct client *client_find(struct session *session, int64_t number);
/* The same, but makes the client if it is not there. `grant` is needed only then. */
int client_get(struct session *session, int64_t number, const char *grant, struct client **client,
               struct error *error);
/* Ends the calls of a client that has a number, and frees it. `reason` may be NULL. */
void client_leave(struct client *client, const char *reason);

/* Tells the subscribers of the decision on one of its calls. */
void client_announce_decision(const struct client *client, const struct call_decision *decision);

/* For the session's end, and for session_free(). Both include its own client. */
void clients_end(struct session *session);
void clients_release(struct session *session);
