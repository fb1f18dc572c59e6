/* The limits that several calls share: the pool's, the session's and the host's. Whoever reaches one may be
 * innocent, so the probe only reports it, and the call that uses most is ended here. */
#pragma once

#include "daemon/core/job.h"

/* Acts on any such limit that has been reached above the session's jobs. */
void shared_limit_review(struct session *session);
/* The same for the container that the job runs in, if any. */
void shared_limit_review_sandbox(struct job *job);
/* Describes a limit of the budget with this index, which lies above `job`. */
struct breach shared_limit_breach(const struct job *job, uint32_t index, int limit);
/* Acts on the memory limit of the reporting session's pool or session, or of the host, by a tally
 * (measured_limit.h).
 */
void shared_limit_relieve_memory(struct session *reporting_session, const struct budget *budget,
                                 const int64_t *tally);
/* The same for the container that the job runs in. */
void shared_limit_relieve_sandbox_memory(struct job *job, const int64_t *tally);
void shared_limit_release(struct shared_limit_state *limit_state);
