/* A server that its launcher starts again, as a supervisor or a file watcher does. The new process begins as
 * a job, and is known by its command line, which is that of a part of the server that has exited. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct call;
struct job;

enum {
    SERVER_RESTARTS_MAX = 16,
};

/* The parts of a session's server that have exited and have not been started again. */
struct server_restarts {
    uint32_t commands[SERVER_RESTARTS_MAX]; /* as in a job's budget; the oldest is first */
    size_t count;
    bool warned;
};

/* For a job's first exec. `output` is the inode of its stdout. May make the job a part of the server. */
void server_restart_at_exec(struct job *job, const char *argv, size_t length, uint32_t output);
/* For a job of which nothing runs any more. */
void server_restart_at_exit(const struct job *job);
/* Warns the user if the reply may have come from a new server that was not recognised. */
void server_restart_at_reply(const struct call *call);
