/* Writes the response to a request to /mcp: either one JSON body, or a stream of server-sent events. */
#pragma once

#include "base/json/json.h"
#include "http/server/exchange.h"
#include "http/sse.h"

#define RESPONSE_JSON_TYPE "application/json"

/* Makes the response a stream of events, unless it has begun already. Add any other header first. */
void response_begin_events(struct exchange *exchange);
/* Writes one event, and begins the stream if need be. The event has the type, id and retry of `fields`, which
 * may be NULL. If `message.start` is NULL it has no data, and with no fields either it is an empty comment.
 */
void response_write_event(struct exchange *exchange, const struct sse_event *fields, struct json message);
/* The same for events that http/sse.h has already formatted. */
void response_write_formatted(struct exchange *exchange, const struct buffer *events);

/* Sends `message` as the whole response, which must not have begun. The exchange is then gone. */
void response_send_json(struct exchange *exchange, int status, struct json message);
/* Ends a stream of events, or answers 202 Accepted if none has begun. The exchange is then gone. */
void response_end(struct exchange *exchange);

/* Appends the JSON-RPC error with which the proxy refuses a request. An absent `id` is written as null. */
void response_add_refusal(struct buffer *body, struct json id, int code, const char *cause);
