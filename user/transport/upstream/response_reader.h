/* One request to the upstream, and its answer cut into pieces for the gate. */
#pragma once

#include "base/json/json.h"
#include "base/list.h"
#include "http/client/request.h"
#include "http/sse.h"

struct reader {
    TAILQ_ENTRY(reader) entry;
    struct fetch *fetch;
    bool announced; /* its upstream request has seen the head */
    bool finished;  /* no piece is left */
    char *failure;  /* why there will be no more, or NULL */
    struct sse sse;
    struct buffer body;   /* of an answer that is no stream */
    struct buffer own_id; /* of a request of the gate's, until it has a reply */
};

struct reader *response_reader_new(struct fetch *fetch);
void response_reader_free(struct reader *reader);

/* For one whose head has come. */
bool response_reader_is_stream(const struct reader *reader);
/* Whether there is another piece: `sse.event` of a stream, or else the whole `body`, which may be empty. It
 * stays until the next call. */
bool response_reader_next(struct reader *reader);
/* Whether the piece, which now reads `text`, means anything to a client that does not see the HTTP around it.
 * An error that names no request does not: it would leave the client waiting. */
bool response_reader_holds_message(const struct reader *reader, struct json text);
/* Says that the upstream's answer, which has ended, held no reply. */
char *response_reader_explain(const struct reader *reader);
