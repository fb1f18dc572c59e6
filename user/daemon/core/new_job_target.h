/* The intake: where the probe puts a new job, before anything is known about it. */
#pragma once

#include "daemon/core/session.h"

/* Call it whenever the calls in flight change, before the gate hears of that. */
void intake_publish(struct session *session);
/* The sum of the calls that are in flight or may own a live shared job. False if there is none. */
bool intake_pool_allowance(const struct session *session, struct allowance *sum);
void intake_resize_pool(struct session *session);
