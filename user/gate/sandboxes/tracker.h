/* The gate's part in the ledger of sandboxes, whatever the transport. docs/guide/sandboxes.md describes it.
 */
#pragma once

#include "gate/rpc/request.h"

/* The gate's own requests go by `route`. `pipes` are the server's stdin and stdout, which it borrows, or
 * NULL: with them the daemon can carry on if the gate is killed. */
struct tracker *sandbox_tracker_new(struct gate *gate, struct route *route, const int *pipes[2]);
void sandbox_tracker_free(struct tracker *tracker);

void sandbox_tracker_hear_client(struct tracker *tracker, struct json message);
/* Returns true for a message that the client must not see. */
bool sandbox_tracker_hear_server(struct tracker *tracker, const struct route *route, struct json message);
/* Whether the server's messages matter to it. */
bool sandbox_tracker_is_on(const struct tracker *tracker);
/* The request's call has gone to the server. */
void sandbox_tracker_follow(struct tracker *tracker, struct request *request);
/* Whether a reply with this id is still awaited, though the client may have cancelled its request. */
bool sandbox_tracker_awaits(const struct tracker *tracker, const struct route *route, struct json id);
/* Whether a reply with this id is to a request of the gate's. */
bool sandbox_tracker_owns(const struct tracker *tracker, struct json id);

/* The session is about to end: destroys what must not outlive it. Until this returns true, the server must be
 * left running, and its messages given to the gate. */
bool sandbox_tracker_ready_to_close(struct tracker *tracker);
