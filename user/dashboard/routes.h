/* Which request gets what, and who may ask. */
#pragma once

#include "web/site.h"

/* Their context is the board. */
extern const struct site_handlers routes_handlers;
