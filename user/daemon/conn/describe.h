/* The parts of reports that `ps`, the audit log and the dashboard share. */
#pragma once

#include "daemon/conn/services.h"

/* A session as `ps --json` shows it, without its calls and processes. */
cJSON *describe_session(const struct session *session);
/* A call that is live, in the same form. */
cJSON *describe_call(const struct call *call);

/* Adds `fenced_as` if a rule has made the session. */
void describe_rule(cJSON *object, const struct session *session);
/* Adds `namespace`, `pod` and `pod_container` if the session is a pod's. */
void describe_pod(cJSON *object, const struct session *session);
/* Adds a count of bytes written, or null for the -1 of a kernel that cannot count. */
void describe_written(cJSON *object, const char *name, int64_t bytes);
/* The session's masked command as an array, cut to the words that fit in `most` bytes. */
cJSON *describe_command(const struct session *session, size_t most);
/* Adds `call`, `evidence`, at most `most_candidates` of its `candidates`, and perhaps `job`. */
void describe_attribution(cJSON *object, const struct job *job, size_t most_candidates);
/* The ids of the calls that may own a shared job, which is none for any other job. */
cJSON *describe_candidates(const struct job *job, size_t most);
/* Adds `job`, if `job` is not NULL and has an id. */
void describe_job_id(cJSON *object, const struct job *job);
