/* A request whose call waits in the queue, while the client's other messages go on. */
#pragma once

#include "gate/rpc/request.h"

/* Copies `line`, which is what the server will get. */
void queued_request_begin(struct request *request, struct json line);
/* The daemon has just said what the call waits for. Does nothing for a request that is not queued. */
void queued_request_postpone_progress(struct request *request);
/* Forwards or answers the request if its call has been decided, and may free it. */
void queued_request_settle(struct request *request);
/* Does nothing for a request that is not queued. */
void queued_request_release(struct request *request);
