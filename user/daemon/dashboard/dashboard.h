/* What the command line still hands to a daemon. */
#pragma once

#include "http/server/server.h"

struct subscriber;

struct dashboard {
    struct http_server_options options;
    const char *metrics_token_path;
    const char *flag;
};

int dashboard_configure(struct dashboard *dashboard, const char *flag, struct subscriber **subscriber,
                        struct error *error);
