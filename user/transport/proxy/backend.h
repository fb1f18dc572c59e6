/* What stands behind the proxy's listener: a stdio server for each session, or an HTTP server. */
#pragma once

#include "transport/proxy/proxy.h"

#define PROXY_RESOURCE_METADATA_PATH "/.well-known/oauth-protected-resource"

struct backend {
    /* Owns request->exchange from now on, and must answer it. The request is freed when the exchange ends. */
    void (*serve)(struct backend *backend, struct http_request *request);
    /* Returns why a new session would fail now, or NULL. It must not wait. */
    const char *(*fault)(struct backend *backend);
    /* Is called when no MCP session is left, before the loop owner ends. It must end the exchanges that the
     * back end still has. */
    void (*free)(struct backend *backend);
    /* Answers a GET of PROXY_RESOURCE_METADATA_PATH or of a path below it, which has passed the checks of
     * Host and Origin. The rest of the path is as the client wrote it. It owns the exchange from now on, and
     * a drain does not wait for it. If this is NULL, or the proxy has tokens of its own, such a request gets
     * 404. */
    void (*serve_resource_metadata)(struct backend *backend, struct exchange *exchange);
};

/* Makes a back end. It must open proxy->loop_owner with proxy->loop_owner_options, which gives the proxy its
 * event loop and its signals, and must leave the loop owner's `ready_to_close` for the proxy to set. Returns
 * NULL on failure, after saying why on stderr. */
typedef struct backend *backend_opener(struct proxy *proxy, void *context);

/* The back end with a stdio server for each session. It takes no context. */
backend_opener stdio_backend_open;

/* Serves until a signal has come and all is drained, or the loop owner fails. Returns the exit status. */
int proxy_run(const struct proxy_options *options, backend_opener *open, void *context);
