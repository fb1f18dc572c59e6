/* What calls and sessions have written to storage. */
#pragma once

#include "daemon/core/job.h"

/* These are in bytes, or -1 where the kernel cannot count. */
int64_t call_disk_writes(const struct call *call);
/* The most that call_disk_writes() has been, which is what a limit must allow for. */
int64_t call_peak_disk_writes(const struct call *call);
int64_t session_disk_writes(const struct session *session);

/* Makes sure that `disk_writes` and `disk_free` can hold, if `resources` limits either. Without a probe it
 * does nothing. */
int disk_usage_require(struct daemon *daemon, const struct resources *resources, struct error *error);
/* The same for all that a ceiling, which may be NULL, sets for anyone. */
int disk_usage_require_ceiling(struct daemon *daemon, struct ceiling *ceiling, struct error *error);

/* Writes the printable path of the file that grew most, or "". It looks at `job` if that is not NULL, and
 * else at the jobs of `call`. `device` is 0 for any file system. Returns the pid of the file's writer, or 0.
 */
uint32_t disk_usage_name_file(const struct call *call, const struct job *job, uint32_t device,
                              char path[static CULPRIT_FILE_SIZE]);
