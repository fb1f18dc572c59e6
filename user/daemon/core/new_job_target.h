/* Tells the probe where to put a new job, before anything is known about it. rules/new_job_target.h decides.
 */
#pragma once

#include "daemon/core/session.h"

/* Call it whenever the calls in flight change, before the gate hears of that. */
void new_job_target_publish(struct session *session);
/* Call it whenever a shared job gains or loses its candidates. */
void new_job_resize_pool(struct session *session);
