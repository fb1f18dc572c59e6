/* Modern clients that share a stdio server may choose the same ids. So the server sees an id of the proxy's
 * in the place of a request's id and progress token, and the client sees its own again. */
#pragma once

#include "base/json/json.h"

/* These three return an empty value if the message has none. */
struct json id_rewrite_request_token(struct json request);
struct json id_rewrite_progress_token(struct json notification);
/* The id of the `subscriptions/listen` that a notification or a reply belongs to. */
struct json id_rewrite_subscription(struct json message);

/* Appends the request, with `server_id` as its id and its progress token. */
void id_rewrite_add_request(struct buffer *out, struct json request, const char *server_id);
/* Appends a message of the server, with the `id` and `token` that the client chose. */
void id_rewrite_add_restored(struct buffer *out, struct json message, struct json id, struct json token);
