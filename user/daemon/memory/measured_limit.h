/* Memory that the daemon has measured and the probe's meter does not show. A tally is an array of pages by
 * the index of a budget. */
#pragma once

#include "daemon/core/daemon.h"

/* Whether this much is over the budget's limit, and nothing has been done about that yet. */
bool measured_limit_over(const struct budget *budget, int64_t pages);
/* Treats a call's or a job's budget as the probe would have at this use. A review then acts on it. */
void measured_limit_mark(struct budget *budget, int64_t pages);
/* Ends the largest call under each container, pool, session or host that the tally shows over its limit. */
void measured_limit_relieve(struct daemon *daemon, const int64_t *tally);
