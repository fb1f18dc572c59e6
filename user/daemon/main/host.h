/* The host's daemon: one socket for every user's gates, under one ceiling. */
#pragma once

#include "daemon/main/setup.h"

#define HOST_STATE "/var/lib/forkfence"
#define HOST_AUDIT "/var/log/forkfence/audit.jsonl"
#define HOST_POLICY "/etc/forkfence/policy" /* with .json or .yaml */

struct host_options {
    struct daemon_options daemon;
    const char *socket_path;
    const char *policy_path; /* NULL: HOST_POLICY, if it exists */
    size_t max_sessions;     /* for each user */
    const char *notify;      /* a shell command, or NULL */
};

/* Serves until SIGTERM or SIGINT. An error means that it could not start. */
int host_run(const struct host_options *options, struct error *error);
