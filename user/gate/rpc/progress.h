/* The gate's own progress notifications for a call that waits. MCP requires the values of a token to rise, so
 * the gate follows the server's values, and sends ones that are only just above the last. */
#pragma once

#include "gate/rpc/request.h"

/* Does nothing unless the request has an id and `token` is valid. */
void progress_begin(struct request *request, struct json token);
/* These two do nothing for a request that has no token. The second drops `text` if the client has just been
 * told of a wait for room. */
void progress_send(struct request *request, const char *text);
void progress_send_room_wait(struct request *request, const char *text);
void progress_release(struct request *request);

/* Takes note of a message from the server. If that is progress which is not above the gate's last value, it
 * appends a copy with a higher value to `edited`, and returns true. */
bool progress_see_server(struct gate *gate, const struct route *route, struct json message,
                         struct buffer *edited);
