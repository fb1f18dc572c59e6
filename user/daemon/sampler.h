/* Catches the memory that the probe's meter misses: pages copied on write, pages that only a forked child
 * still holds, and the sum of separate shared segments. Each round also reads the cgroups (holding.h). */
#pragma once

#include "daemon/session.h"

struct sampler *sampler_new(struct daemon *daemon);
/* Accepts NULL. */
void sampler_free(struct sampler *sampler);

/* Starts the sampling if the session runs more than its server. It stops when no session does. */
void sampler_wake(struct session *session);
