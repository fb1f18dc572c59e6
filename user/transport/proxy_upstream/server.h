/* The session around a proxy's upstream, which all its MCP sessions share as clients. With `--pid auto` there
 * is a new one for each process that listens. */
#pragma once

#include "base/proc/port_owner.h"
#include "base/proc/procfs.h"
#include "gate/session/session.h"
#include "http/client/pool.h"

struct upstream_server_options {
    const struct destination *destination;
    enum {
        UPSTREAM_SERVER_REMOTE,
        UPSTREAM_SERVER_COMMAND,
        UPSTREAM_SERVER_PID,
        UPSTREAM_SERVER_AUTO,
    } kind;
    pid_t pid;
};

struct upstream_server {
    const struct upstream_server_options *options;
    struct gate_session *loop_owner;
    struct pool *pool;
    struct gate_session shared; /* unless it is seeking */
    enum {
        UPSTREAM_SERVER_SEEKING,
        UPSTREAM_SERVER_OPENING,
        UPSTREAM_SERVER_JOINING,
        UPSTREAM_SERVER_STARTING, /* its command does not listen yet */
        UPSTREAM_SERVER_ASKING,   /* the daemon is being told that it is ready */
        UPSTREAM_SERVER_READY,
        UPSTREAM_SERVER_ENDING,
        UPSTREAM_SERVER_OVER,
    } state;
    struct error fault; /* why it is not ready */
    size_t clients;     /* it ends only once there is none */
    /* The server has gone: every client must end. */
    void (*evict)(void *owner);
    void *owner;

    struct gate_session_options settings;
    struct procfs_argv argv; /* of a server that was running */
    struct port port;
    struct port_holder holder;
    int pidfd;
    int64_t delay; /* before it seeks again after a failure */
    struct event *exit;
    struct event *wake;
};

/* Waits until it is ready, or should not be waited for. On false the loop owner has failed. Release it either
 * way.
 */
bool upstream_server_open(struct upstream_server *upstream_server,
                          const struct upstream_server_options *options, struct gate_session *loop_owner);
/* No client may be left. */
void upstream_server_release(struct upstream_server *upstream_server);
/* NULL only if what is sent now goes to a server that is fenced as asked. */
const char *upstream_server_fault(struct upstream_server *upstream_server);
void upstream_server_wake(struct upstream_server *upstream_server);
