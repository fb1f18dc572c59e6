/* Which request gets what, and who may ask. */
#pragma once

#include "http/server/server.h"

/* Their context is the board. */
extern const struct site_handlers routes_handlers;
