/* The events of the audit log. With no log, they only note the stops. */
#pragma once

#include "daemon/core/job.h"

/* Written once, however often it is called. */
void record_session_start(struct session *session);
/* The `reason` of a gate's `close` or `leave` as a constant, or NULL if it has none that the log knows. */
const char *record_read_end_reason(const cJSON *message);
/* `reason` may be NULL. */
void record_client_end(const struct session *session, const struct client *client, const char *reason);
void record_session_end(struct session *session, int64_t kept);
/* `request_id` is JSON text or NULL. `rule` is NULL for a call that is allowed. */
void record_call_start(struct session *session, int64_t number, const char *request_id, const char *tool,
                       const char *rule);
void record_call_hold(struct session *session, int64_t number, const char *request_id, const char *tool,
                      const char *rule);
/* `decider` and `reason` may be NULL. */
void record_approval(const struct session *session, int64_t number, const char *outcome,
                     const struct credentials *decider, const char *reason);
void record_call_end(const struct call *call);
void record_exec(const struct job *job, const struct probe_event *event, const char *argv, size_t length);
void record_found(const struct job *job, const struct process *process, const struct buffer *argv);
void record_job_kill(const struct job *job, uid_t uid);
void record_exit(const struct job *job, const struct probe_event *event);
/* `call` and `job` may be NULL. */
void record_limit(const struct session *session, const struct call *call, const struct job *job,
                  const struct breach *breach, const char *action);
/* `call` is NULL for the whole session. `uid` is the operator's. */
void record_kill(struct session *session, const struct call *call, uid_t uid);
/* `reason` is NULL for sandbox.create. */
void record_container(const struct job *job, const char *event, const char *id, const char *reason);
void record_lost(struct daemon *daemon, uint64_t count);
