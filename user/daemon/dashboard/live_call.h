/* Reads what the core knows of a live call into its entry among the recent calls. */
#pragma once

#include "daemon/dashboard/recent_calls.h"

void live_call_read(struct recent_call *entry, const struct call *call);
/* The call with this id whose end has not been logged yet, or NULL. */
const struct call *live_call_find(const struct session *session, const char *id);
/* What a budget uses now. Accepts NULL. */
struct usage_sample live_call_level(const struct budget *budget);
