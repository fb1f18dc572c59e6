/* The limits that several calls share: the pool's, the session's and the host's. Whoever reaches one may be
 * innocent, so the probe only reports it, and the call that uses most is ended here. */
#pragma once

#include "daemon/core/job.h"

/* Acts on any such limit that has been reached above the session's jobs. */
void pressure_review(struct session *session);
/* The same for the container that the job runs in, if any. */
void pressure_review_sandbox(struct job *job);
/* Describes a limit of the budget with this index, which lies above `job`. */
struct breach pressure_breach(const struct job *job, uint32_t index, int limit);
/* Acts on the memory limit of the witness's pool or session, or of the host, by a tally (excess.h). */
void pressure_relieve_memory(struct session *witness, const struct budget *budget, const int64_t *tally);
/* The same for the container that the job runs in. */
void pressure_relieve_sandbox_memory(struct job *job, const int64_t *tally);
void pressure_release(struct pressure *pressure);
