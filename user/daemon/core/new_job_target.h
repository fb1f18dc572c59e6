/* The new-job target: where the probe puts a new job, before anything is known about it. */
#pragma once

#include "daemon/core/session.h"

/* Call it whenever the calls in flight change, before the gate hears of that. */
void new_job_target_publish(struct session *session);
/* The sum of the calls that are in flight or may own a live shared job. False if there is none. */
bool new_job_pool_limits(const struct session *session, struct limits *sum);
void new_job_resize_pool(struct session *session);
