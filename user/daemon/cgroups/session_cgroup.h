/* A session's cgroup: below the directory of --cgroup, or else in a scope that systemd delegates. */
#pragma once

#include "daemon/core/daemon.h"

struct session;

/* What a daemon has to make cgroups with. */
struct cgroup_config {
    char *directory; /* of --cgroup */
    bool systemd;
    struct worker *worker; /* NULL with neither */
};

struct session_cgroup {
    char *path;     /* NULL if the session has no cgroup */
    char *obstacle; /* why it got none */
    bool needs_cpus;
    bool warned;
    struct cgroup_setup *cgroup_setup; /* while it is being made */
    struct cgroup_mover *cgroup_mover;
};

/* `directory` may be NULL. */
int cgroup_config_new(struct event_base *base, const char *directory, struct cgroup_config **created,
                      struct error *error);
/* Waits for the cgroups of freed sessions to go. Accepts NULL. */
void cgroup_config_free(struct cgroup_config *cgroup_config);

/* Fails with the reason if the session can have no cgroup, or only warns if `cpus` is not enforced. */
int session_cgroup_require(struct session *session, const struct limits *limits, struct error *error);
/* The same before the server starts. `asked` says that the user's policy sets `cpus` anywhere. */
int session_cgroup_open(struct session *session, bool asked, struct error *error);
/* The session's limits may have changed. */
void session_cgroup_update(struct session *session);

/* Puts the process that has just been enrolled into the session's cgroup, and then answers `enrolled`. */
void session_cgroup_begin(struct session *session, int pidfd);
/* Finds the cgroup that an earlier daemon made. Call it once the session's jobs are known again. */
void session_cgroup_adopt(struct session *session);
/* Removes the cgroup, unless the session is live and is left to the next daemon. */
void session_cgroup_release(struct session *session);
