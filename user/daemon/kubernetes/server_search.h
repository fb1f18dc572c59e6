/* Tells a sidecar which process of its pod listens on a port. Without a capability, it cannot see that
 * itself. */
#pragma once

#include "base/io/worker.h"
#include "daemon/conn/connection.h"
#include "daemon/kubernetes/pods.h"

/* Begins the search for a connection of `pod`, in the worker. A pod has one search at a time, so that it
 * cannot keep other pods waiting. */
int server_search_begin(struct pod *pod, struct worker *worker, const struct control_request *request,
                        struct error *error);
/* Call it for each connection that closes. */
void server_search_forget(const struct pods *pods, const struct connection *connection);
