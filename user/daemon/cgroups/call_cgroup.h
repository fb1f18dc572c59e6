/* The children of a session's cgroup: "server", "call-N", and "job-N" for a job with limits but no call. A
 * restarted daemon can work out the same names. */
#pragma once

#include "cgroup/cgroup.h"
#include "daemon/core/job.h"

#define CALL_CGROUP_SERVER "server"

struct call_cgroup {
    char name[32];
    struct cgroup_limits limits;
};

struct call_cgroup call_cgroup_of_call(const struct call *call);
struct call_cgroup call_cgroup_of_job(const struct job *job);
bool call_cgroup_is_server(const struct call_cgroup *group);
/* The limits of the session's own cgroup. */
struct cgroup_limits call_cgroup_session_limits(const struct session *session);
/* Creates it below the session's cgroup, with its limits, unless it is there. */
int call_cgroup_create(const struct call_cgroup *group, const char *session_path);
