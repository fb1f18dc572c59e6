/* Reading what has happened from the budgets of calls and jobs, and acting on it. Reading twice does no harm,
 * so an event is only ever a hint to look. */
#pragma once

#include "daemon/core/job.h"

void review_call(struct call *call);
void review_job(struct job *job);
/* Holds a job to the limits that it was spared while its call was unknown. */
void review_attributed(struct job *job);
/* Reads and acts on everything that the call's reply must tell. */
void review_before_reply(struct call *call);
