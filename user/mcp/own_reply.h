/* The messages that the gate writes itself. Each is appended with no line ending. */
#pragma once

#include "mcp/partial_message.h"

/* Adds a text block to `blocks`, a list with no brackets around it. */
void own_reply_add_block(struct buffer *blocks, const char *text);

/* A tool result with `isError`, in a form that both generations of the protocol accept. */
void own_reply_add_failure(struct buffer *out, struct json id, const struct buffer *blocks);
/* The same with no message around it. */
void own_reply_add_failed_result(struct buffer *out, const struct buffer *blocks);

/* A JSON-RPC error whose `data` member is the given JSON text, unless that is NULL. */
void own_reply_add_error_with_data(struct buffer *out, struct json id, int code, const char *text,
                                   const char *data);
/* A JSON-RPC error. An absent id is written as null. The second says that a message was refused. */
void own_reply_add_error(struct buffer *out, struct json id, int code, const char *text);
void own_reply_add_refusal(struct buffer *out, struct json id, int code, const char *cause);

/* The same, under the id of the outlined message if it is a request. */
void own_reply_add_refusal_of(struct buffer *out, const struct partial_message *partial, int code,
                              const char *cause);
