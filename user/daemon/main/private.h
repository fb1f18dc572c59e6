/* The private daemon: a child of the gate that serves that gate alone. */
#pragma once

#include <cjson/cJSON.h>
#include <stdbool.h>
#include <sys/types.h>

#include "state/address.h"

struct subscriber;

struct private_options {
    const char *audit_path; /* NULL: no audit log */
    const char *state_path; /* NULL: counters last as long as the daemon */
    uid_t uid;              /* whose session it is: under sudo, the caller's */
    const char *cgroup_path;
    struct redis_address counters;
    struct subscriber *subscriber; /* may be NULL */
    bool agent;                    /* gates that the agent starts may use it too */
    bool no_probe;
};

/* Forks the daemon, so call it before any event loop or child exists. Gives the control socket. A daemon
 * that cannot start answers `open` with `error`. It exits once the socket is closed and its session has been
 * cleaned up, and the audit log is complete by then. */
int private_daemon_start(const struct private_options *options, int *socket_fd, pid_t *pid,
                         struct error *error);
