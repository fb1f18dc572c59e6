/* Lines from the server that are not JSON-RPC messages. They pass as they are, but one may hold what is left
 * of a reply, whose call would otherwise keep its place in the queue for ever. */
#pragma once

#include "gate/rpc/gate.h"

/* Takes each line of the server's, with whether the gate has found a reply in it. If the line shows that a
 * request will get no readable reply, the gate answers that request, unless the server soon does after all.
 */
void stray_output_check_line(struct gate *gate, struct route *route, struct json line, bool has_reply);
/* The part of that which looks for replies in a spoiled line, or in the end of one. */
void stray_output_find_spoiled(struct gate *gate, struct route *route, struct json line);
/* Has the gate answer the request with an error, unless a reply comes within REQUEST_STOPPED_TIMEOUT_MS. */
void stray_output_give_up(struct request *request);
