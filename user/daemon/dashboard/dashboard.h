/* The dashboard and /metrics, served from a daemon's loop. docs/guide/dashboard.md and
 * docs/reference/metrics.md describe them. */
#pragma once

#include "daemon/dashboard/subscriber.h"
#include "http/server/server.h"

/* What a command line says of it. Zero it first. */
struct dashboard {
    struct subscriber subscriber; /* first, so that it converts to the whole */
    struct http_server_options options;
    const char *metrics_token_path;
    char loopback[sizeof("127.0.0.1:65535")];
    struct dashboard_state *state; /* while its daemon runs */
};

/* Checks the options, and gives the subscriber for a daemon, or NULL if there is nowhere to listen. `flag` is
 * the option that says where. */
int dashboard_configure(struct dashboard *dashboard, const char *flag, struct subscriber **subscriber,
                        struct error *error);
