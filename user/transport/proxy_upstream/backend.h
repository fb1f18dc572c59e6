/* The proxy's back end for an HTTP server. */
#pragma once

#include "transport/proxy/backend.h"
#include "transport/proxy_upstream/server.h"

/* Its context is a struct upstream_server_options. */
backend_opener upstream_backend_open;
