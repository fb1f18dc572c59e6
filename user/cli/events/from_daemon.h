/* The events that a daemon lets this user read. */
#pragma once

#include "audit/merge.h"

/* As trail_walk(). Following, it goes on where it was after the daemon has restarted. */
int event_feed_walk(const char *address, bool follow, trail_visitor *visit, void *context,
                    struct error *error);
