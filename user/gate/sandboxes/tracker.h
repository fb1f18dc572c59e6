/* The gate's part in the ledger of sandboxes, whatever the transport. docs/sandboxes.md describes it. */
#pragma once

#include "gate/rpc/request.h"

/* The gate's own requests go by `route`. `pipes` are the server's stdin and stdout, which it borrows, or
 * NULL: with them the daemon can carry on if the gate is killed. */
struct warden *warden_new(struct gate *gate, struct route *route, const int *pipes[2]);
void warden_free(struct warden *warden);

void warden_hear_client(struct warden *warden, struct json message);
/* Returns true for a message that the client must not see. */
bool warden_hear_server(struct warden *warden, const struct route *route, struct json message);
/* Whether the server's messages matter to it. */
bool warden_is_on(const struct warden *warden);
/* The request's call has gone to the server. */
void warden_follow(struct warden *warden, struct request *request);
/* Whether a reply with this id is still awaited, though the client may have cancelled its request. */
bool warden_awaits(const struct warden *warden, const struct route *route, struct json id);
/* Whether a reply with this id is to a request of the gate's. */
bool warden_owns(const struct warden *warden, struct json id);

/* The session is about to end: destroys what must not outlive it. Until this returns true, the server must be
 * left running, and its messages given to the gate. */
bool warden_take_leave(struct warden *warden);
