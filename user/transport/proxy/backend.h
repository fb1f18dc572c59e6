/* What stands behind the proxy's listener: a stdio server for each session, or an HTTP server. */
#pragma once

#include "transport/proxy/proxy.h"

struct backend {
    /* Owns request->exchange from now on, and must answer it. The request is freed when that ends. */
    void (*serve)(struct backend *backend, struct http_request *request);
    /* NULL, or why a new session would fail now. It must not wait. */
    const char *(*fault)(struct backend *backend);
    /* No MCP session is left, and the loop owner ends next. Ends the exchanges that it still has. */
    void (*free)(struct backend *backend);
};

/* Opens proxy->loop owner, with proxy->loop_owner_options, which gives the proxy its event loop and its
 * signals. The loop owner's `ready_to_close` is the proxy's, for draining. NULL if it failed, and stderr says
 * why. */
typedef struct backend *backend_opener(struct proxy *proxy, void *context);

/* A stdio server for each session. It takes no context. */
backend_opener stdio_backend_open;

/* Serves until a signal has come and all is drained, or the loop owner fails. Returns the exit status. */
int proxy_run(const struct proxy_options *options, backend_opener *open, void *context);
