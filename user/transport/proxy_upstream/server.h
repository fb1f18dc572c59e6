/* The session around a proxy's upstream, which all its MCP sessions share as parties. With `--pid auto` there
 * is a new one for each process that listens. */
#pragma once

#include "base/proc/port_owner.h"
#include "base/proc/procfs.h"
#include "gate/session/session.h"
#include "http/client/pool.h"

struct station_options {
    const struct destination *destination;
    enum {
        STATION_REMOTE,
        STATION_COMMAND,
        STATION_PID,
        STATION_AUTO,
    } kind;
    pid_t pid;
};

struct station {
    const struct station_options *options;
    struct session *home;
    struct pool *pool;
    struct session guest; /* unless it is seeking */
    enum {
        STATION_SEEKING,
        STATION_OPENING,
        STATION_JOINING,
        STATION_STARTING, /* its command does not listen yet */
        STATION_ASKING,   /* the daemon is being told that it is ready */
        STATION_READY,
        STATION_ENDING,
        STATION_OVER,
    } state;
    struct error fault; /* why it is not ready */
    size_t parties;     /* it ends only once there is none */
    /* The server has gone: every party must end. */
    void (*evict)(void *owner);
    void *owner;

    struct session_options settings;
    struct procfs_argv argv; /* of a server that was running */
    struct port port;
    struct port_holder holder;
    int pidfd;
    int64_t delay; /* before it seeks again after a failure */
    struct event *exit;
    struct event *wake;
};

/* Waits until it is ready, or should not be waited for. On false the home has failed. Release it either way.
 */
bool station_open(struct station *station, const struct station_options *options, struct session *home);
/* No party may be left. */
void station_release(struct station *station);
/* NULL only if what is sent now goes to a server that is fenced as asked. */
const char *station_fault(struct station *station);
void station_wake(struct station *station);
