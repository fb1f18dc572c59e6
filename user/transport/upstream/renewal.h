/* Opens a new session when the upstream has forgotten the old one, by repeating the client's handshake.
 * Neither the client nor the gate sees that, so a request that is then repeated counts once. */
#pragma once

#include "transport/upstream/request.h"
#include "transport/upstream/server_requests.h"

/* Zero is the state before any handshake. */
struct renewal {
    struct buffer initialize; /* the client's message; empty if there was none, or it is too long to keep */
    bool initialized;         /* the upstream has accepted the client's notifications/initialized */
    uint64_t generation;      /* how many renewals have opened a new session */
    uint64_t ended_count;     /* how many have ended, in any way */
    bool last_failed;         /* the last one needed a new session, and did not get it */
    bool has_old_event_ids;   /* the present session has replaced one, and has sent no event id yet */
    struct server_requests server_requests;
    struct renewal_run *under_way; /* or NULL */
};

void renewal_release(struct renewal *renewal);
void renewal_keep_initialize(struct renewal *renewal, struct json message);
/* Looks at a response whose head has just come. Returns true if the response must not be read: either a
 * renewal is under way, and wakes the request when it ends, or the request has just been sent again. */
bool renewal_intercept(struct upstream_request *request, struct response_reader *reader);
