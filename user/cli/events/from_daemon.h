/* The events that a daemon lets this user read. */
#pragma once

#include "audit/merge.h"

/* As audit_merge_walk(). Following, it goes on where it was after the daemon has restarted. */
int events_from_daemon(const char *address, bool follow, audit_merge_visitor *visit, void *context,
                       struct error *error);
