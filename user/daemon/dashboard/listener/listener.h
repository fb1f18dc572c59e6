/* The dashboard's listener: a process with no privilege, which accepts connections and reads TLS and HTTP for
 * a daemon. It knows no token, and passes each request on with the token that its client sent. */
#pragma once

#include "base/buffer.h"
#include "daemon/dashboard/listener/messages.h"
#include "http/server/server.h"

struct dashboard_listener {
    struct http_server_options options;
    struct exchange *waiting[2 * DASHBOARD_MAX_WAITING]; /* for a late answer, oldest first */
    size_t waiting_count;
};

/* The command that the daemon starts. It runs until the daemon hangs up. */
int dashboard_listener_run(int argc, char **argv);

/* Sends the request, and returns the status of its answer, whose body goes into `body`. */
int dashboard_listener_ask(struct dashboard_listener *listener, const struct dashboard_request *request,
                           struct buffer *body);
