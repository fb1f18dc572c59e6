/* The recent calls, as the page reads them. page/api.js has the types. */
#pragma once

#include "daemon/conn/connection.h"
#include "daemon/dashboard/recent_calls.h"

/* Adds the latest `calls` that the viewer may see, and the `counts` of each kind. `show` is one of those
 * kinds, and `session` an id; either may be NULL. */
void timeline_list(const struct recent_calls *recent, const struct connection *viewer, const char *show,
                   const char *session, cJSON *answer);
/* One call, with its processes and its usage series. */
cJSON *timeline_describe(const struct recent_calls *recent, const struct recent_call *entry);
