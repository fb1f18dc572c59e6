/* The proxy's back end for an HTTP server. */
#pragma once

#include "transport/proxy/backend.h"
#include "transport/proxy_upstream/server.h"

/* Its context is a struct station_options. */
backend_opener forward_open;
