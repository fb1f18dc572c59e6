/* A job that lost a fork or a thread at a limit, and lives on. */
#pragma once

#include "daemon/core/job.h"

/* Logs the refusal that the probe has marked in the job's budget, if any, and tells whoever may own the job.
 */
void refusal_review(struct job *job);
