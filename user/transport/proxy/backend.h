/* What stands behind the proxy's listener: a stdio server for each session, or an HTTP server. */
#pragma once

#include "transport/proxy/proxy.h"

struct backend {
    /* Owns visit->exchange from now on, and must answer it. The visit is freed when that ends. */
    void (*serve)(struct backend *backend, struct visit *visit);
    /* NULL, or why a new session would fail now. It must not wait. */
    const char *(*fault)(struct backend *backend);
    /* No seat is left, and the home ends next. Ends the exchanges that it still has. */
    void (*free)(struct backend *backend);
};

/* Opens proxy->home, with proxy->home_options, which gives the proxy its event loop and its signals. The
 * home's `take_leave` is the proxy's, for draining. NULL if it failed, and stderr says why. */
typedef struct backend *backend_opener(struct proxy *proxy, void *context);

/* A stdio server for each session. It takes no context. */
backend_opener stdio_open;

/* Serves until a signal has come and all is drained, or the home fails. Returns the exit status. */
int proxy_run(const struct proxy_options *options, backend_opener *open, void *context);
