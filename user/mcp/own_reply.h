/* The replies that the gate writes itself. Each is appended with no line ending. */
#pragma once

#include "mcp/partial_message.h"

/* Adds a text block to `blocks`, a list with no brackets around it. */
void own_reply_add_block(struct buffer *blocks, const char *text);

/* A tool result with `isError`, in a form that both generations of the protocol accept. */
void own_reply_add_failure(struct buffer *out, struct json id, const struct buffer *blocks);
/* Only the result, with no JSON-RPC envelope around it. */
void own_reply_add_failed_result(struct buffer *out, const struct buffer *blocks);

/* A JSON-RPC error with no `data`. An absent id is written as null. */
void own_reply_add_error(struct buffer *out, struct json id, int code, const char *text);
/* An error which says that forkfence refused a message, and why. */
void own_reply_add_refusal(struct buffer *out, struct json id, int code, const char *cause);

/* The same for a message that could be read only in part. The error has that message's id if it is a
 * request. */
void own_reply_add_refusal_of(struct buffer *out, const struct partial_message *partial, int code,
                              const char *cause);
