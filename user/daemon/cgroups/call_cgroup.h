/* The children of a session's cgroup: "server", "call-N", and "job-N" for a job with limits but no call. The
 * names follow from what a restarted daemon also knows. */
#pragma once

#include "cgroup/cgroup.h"
#include "daemon/core/job.h"

#define GROUP_SERVER "server"

struct group {
    char name[32];
    struct cgroup_limits limits;
};

struct group group_of_call(const struct call *call);
struct group group_of_job(const struct job *job);
bool group_is_server(const struct group *group);
/* Those of the session's own cgroup. */
struct cgroup_limits group_session_limits(const struct session *session);
/* Creates it below the session's cgroup, with its limits, unless it is there. */
int group_create(const struct group *group, const char *session_path);
