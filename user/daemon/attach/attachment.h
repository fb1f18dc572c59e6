/* A session around a server that was already running. It never harms that server, and lets it go at its end.
 */
#pragma once

#include "daemon/conn/connection.h"
#include "daemon/core/session.h"

struct attachment {
    struct resources resources; /* of a job that has no call */
    bool watches;               /* it is under no ceiling, and no part of the host's total */
    bool kills_calls;           /* their processes end with the session */
    bool kills_jobs;            /* and all others but the server: an operator has stopped it */
    bool busy;                  /* a worker is walking its processes */
    bool released;
    bool stuck; /* they could not be let go, and stay fenced under no limit */
    struct attach_programs *walker;
    struct attach_programs *tap;
};

static inline bool attachment_only_watches(const struct session *session)
{
    return session->attachment && session->attachment->watches;
}

int attachment_on_attach(struct connection *connection, const cJSON *message, struct error *error);
struct limits attachment_limits(const struct session *session, const struct resources *resources);
/* Whether the end of the session leaves the job running. */
bool attachment_spares(const struct job *job);
/* Lifts the limits and takes the fence away. Returns true once that is done. */
bool attachment_release(struct session *session);
void attachment_free(struct session *session);
