/* The private daemon: a child of the gate that serves that gate alone. */
#pragma once

#include <cjson/cJSON.h>
#include <stdbool.h>
#include <sys/types.h>

#include "daemon/conn/options.h"

struct private_options {
    struct daemon_options daemon;
    uid_t uid;  /* whose session it is: under sudo, the caller's */
    bool agent; /* gates that the agent starts may use it too */
};

/* Forks the daemon, so call it before any event loop or child exists. Gives the control socket. A daemon
 * that cannot start answers `open` with `error`. It exits once the socket is closed and its session has been
 * cleaned up, and the audit log is complete by then. */
int private_daemon_start(const struct private_options *options, int *socket_fd, pid_t *pid,
                         struct error *error);
