/* Writes the JSON-RPC envelope of each message that forkfence makes itself.
 *
 * Every function appends one message to `out`, with no line ending. `id`, `params`, `result` and `data` are
 * JSON text, and are copied as they are: a string id includes its quotes. */
#pragma once

#include "base/json/json.h"

/* `params` may be NULL, which leaves the member out. */
void envelope_add_request(struct buffer *out, struct json id, const char *method, const char *params);
void envelope_add_notification(struct buffer *out, const char *method, const char *params);

/* In both kinds of reply, an absent id is written as null. */
void envelope_add_result(struct buffer *out, struct json id, const char *result);
/* `message` is plain text. `data` may be NULL, which leaves the member out. */
void envelope_add_error(struct buffer *out, struct json id, int code, const char *message, const char *data);
