/* Making a session's cgroup, and moving its first process in. */
#pragma once

#include "daemon/core/session.h"

struct cgroup_setup;

/* `failure` is NULL on success. `path` is the cgroup if the process is in it, even after a failure. */
typedef void cgroup_setup_handler(struct session *session, const char *path, const char *failure);

/* The session has one job, whose process is `pidfd`. The setup frees itself after it has called `done`. */
int cgroup_setup_start(struct session *session, int pidfd, cgroup_setup_handler *done,
                       struct cgroup_setup **started, struct error *error);
/* `done` will not be called. Returns the path that the worker is making, or NULL, for the caller to free. */
char *cgroup_setup_cancel(struct cgroup_setup *setup);
