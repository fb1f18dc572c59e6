/* The history, as the page reads it. page/api.js has the types. */
#pragma once

#include "daemon/conn/connection.h"
#include "daemon/dashboard/history.h"

/* Adds the latest `calls` that the viewer may see, and the `counts` of each kind. `show` is one of those
 * kinds, and `session` an id; either may be NULL. */
void timeline_list(const struct history *history, const struct connection *viewer, const char *show,
                   const char *session, cJSON *answer);
/* One call, with its processes and its usage series. */
cJSON *timeline_describe(const struct history *history, const struct call_history *entry);
