/* A session's cgroup: below the directory of --cgroup, or else in a scope that systemd delegates. */
#pragma once

#include "daemon/conn/connection.h"

/* What a daemon has to make cgroups with. */
struct cgroup_config {
    char *directory;       /* of --cgroup; NULL: systemd's scopes */
    int directory_lock;    /* held shared by each daemon that uses the directory; or -1 */
    struct worker *worker; /* NULL if it has neither */
};

struct session_cgroup {
    char *path;     /* NULL if the session has no cgroup */
    char *obstacle; /* why it got none */
    bool needs_cpus;
    bool warned;
    struct cgroup_setup *setup; /* while it is being made */
    struct cgroup_mover *mover;
};

extern struct feature cgroups_feature;

static inline const struct cgroup_config *cgroup_config_of(const struct daemon *daemon)
{
    return FEATURE_DATA(daemon, cgroups_feature);
}

/* All zero for a session that has had nothing to do with cgroups. */
const struct session_cgroup *session_cgroup_of(const struct session *session);
