/* A session around a server that was already running. It never harms that server, and lets it go at its end.
 */
#pragma once

#include "daemon/conn/connection.h"
#include "daemon/core/session.h"

struct seizure {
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

static inline bool seizure_only_watches(const struct session *session)
{
    return session->seizure && session->seizure->watches;
}

int seizure_on_seize(struct peer *peer, const cJSON *message, struct error *error);
struct allowance seizure_allowance(const struct session *session, const struct resources *resources);
/* Whether the end of the session leaves the job running. */
bool seizure_spares(const struct job *job);
/* Lifts the limits and takes the fence away. Returns true once that is done. */
bool seizure_release(struct session *session);
void seizure_free(struct session *session);
