/* The host's daemon: one socket for every user's gates, under one ceiling. */
#pragma once

#include "daemon/main/ceiling_file.h"
#include "daemon/main/setup.h"

#define HOST_STATE "/var/lib/forkfence"
#define HOST_AUDIT "/var/log/forkfence/audit.jsonl"
#define HOST_CONFIG "/etc/forkfence/daemon.yaml"

enum {
    HOST_MAX_CONFIG_BYTES = 64 << 10,
};

struct host_options {
    struct daemon_options daemon;
    const char *socket_path;
    const char *policy_path; /* NULL: HOST_POLICY, if it exists */
    bool watches_policy;     /* a change to that file reloads it */
    size_t max_sessions;     /* for each user */
    const char *notify;      /* a shell command, or NULL */

    /* The file that the options came from. */
    const char *config_path;      /* NULL if none is looked for */
    const char *config_text;      /* with which the daemon starts; empty if there is no such file */
    const char *config_fault;     /* why that is the text of the last good file, or NULL */
    const char *config_last_good; /* where to keep the text once the daemon has started, or NULL */
};

/* Serves until SIGTERM or SIGINT. An error means that it could not start. */
int host_run(const struct host_options *options, struct error *error);
