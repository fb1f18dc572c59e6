/* The proxy's back end for an HTTP server. */
#pragma once

#include "proxy/backend.h"
#include "upstream/station.h"

/* Its context is a struct station_options. */
backend_opener forward_open;
