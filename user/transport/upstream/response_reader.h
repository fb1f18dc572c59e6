/* One HTTP request to the upstream, and its response cut into pieces for the gate. A piece is one event of a
 * stream, or the whole of any other body. */
#pragma once

#include "base/json/json.h"
#include "http/client/transfer.h"
#include "http/sse.h"

struct response_reader {
    struct http_transfer *transfer;
    const struct http_response *response; /* the transfer's */
    const char *upstream_name;
    bool finished; /* no piece is left */
    char *failure; /* why there will be no more pieces, or NULL */
    struct sse sse;
    struct buffer body; /* of a response that is not a stream */

    /* For the upstream request that owns it. */
    TAILQ_ENTRY(response_reader) entry;
    bool head_handled;
    struct buffer own_id;     /* the id of a request that the gate made itself, until that has its reply */
    uint64_t generation;      /* of the session, when the request was sent */
    uint64_t awaited_renewal; /* the number of the renewal that it has been held for, or 0 */
    bool repeated;            /* the request has been sent again, in a renewed session */
};

/* Sends the request. `changed` is called from the event loop when there may be something new to read. */
struct response_reader *response_reader_start(struct http_client *client,
                                              const struct http_transfer_request *request,
                                              void (*changed)(void *owner), void *owner);
/* Accepts NULL. */
void response_reader_free(struct response_reader *reader);

/* False until the response's head has come. */
bool response_reader_is_stream(const struct response_reader *reader);
/* Whether there is another piece: `sse.event` of a stream, or else the whole `body`, which may be empty. The
 * piece stays until the next call. */
bool response_reader_next(struct response_reader *reader);
/* The data of that piece. */
const struct buffer *response_reader_piece(const struct response_reader *reader);
/* Whether the piece, which the gate may have edited into `text`, is of use to a client that does not see the
 * HTTP status. An error that names no request is not: the client would go on waiting. */
bool response_reader_holds_message(const struct response_reader *reader, struct json text);
/* For a response that has ended with no reply in it: a sentence that says what came instead. */
char *response_reader_explain(const struct response_reader *reader);
