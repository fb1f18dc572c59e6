/* One request to the upstream, and its answer cut into pieces for the gate. */
#pragma once

#include "base/json/json.h"
#include "base/list.h"
#include "http/client/request.h"
#include "http/sse.h"

struct leg {
    TAILQ_ENTRY(leg) entry;
    struct fetch *fetch;
    bool announced; /* its trip has seen the head */
    bool finished;  /* no piece is left */
    char *failure;  /* why there will be no more, or NULL */
    struct sse sse;
    struct buffer body;   /* of an answer that is no stream */
    struct buffer own_id; /* of a request of the gate's, until it has a reply */
};

struct leg *leg_new(struct fetch *fetch);
void leg_free(struct leg *leg);

/* For one whose head has come. */
bool leg_is_stream(const struct leg *leg);
/* Whether there is another piece: `sse.event` of a stream, or else the whole `body`, which may be empty. It
 * stays until the next call. */
bool leg_next(struct leg *leg);
/* Whether the piece, which now reads `text`, means anything to a client that does not see the HTTP around it.
 * An error that names no request does not: it would leave the client waiting. */
bool leg_holds_message(const struct leg *leg, struct json text);
/* Says that the upstream's answer, which has ended, held no reply. */
char *leg_explain(const struct leg *leg);
