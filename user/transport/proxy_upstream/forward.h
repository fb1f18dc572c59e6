/* Carries a visit to the upstream as a trip, and the answer back in the form that the upstream gave it. */
#pragma once

#include "transport/proxy/proxy.h"
#include "transport/proxy_upstream/task_owners.h"
#include "transport/upstream/session.h"

/* A seat at an upstream. */
struct berth {
    struct seat seat; /* first, so that it converts to the whole */
    struct party party;
    struct liaison liaison;
    struct station *station;
    struct tenure *tenure;     /* NULL in a session, whose task ids may be its own alone */
    struct exchange *deletion; /* is answered at its end */
    bool shared;
    uint64_t last_scope;
    struct buffer strays; /* events of the gate's that wait for a stream */
};

/* Takes over the visit, which has joined the berth. */
void carriage_start(struct berth *berth, struct visit *visit);
/* For `liaison.stray`. */
void carriage_take_stray(struct liaison *liaison, const char *bytes, size_t length);
