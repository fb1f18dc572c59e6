/* A stdio server that is started only to be asked a few things, one at a time. It is not fenced. */
#pragma once

#include "base/error.h"
#include "base/io/line_reader.h"
#include "base/io/writer.h"
#include "base/proc/descendants.h"
#include "mcp/reply.h"

struct unfenced_server {
    struct event_base *base;
    pid_t pid; /* 0 if it was never started */
    bool exited;
    int status; /* as wait() gives it */
    struct excluded_pids excluded_pids;
    struct line_reader reader;
    struct writer writer;
    struct event *signals[3];
    int signal_number;  /* the signal that asked this process to stop, or 0 */
    int64_t timeout_ms; /* for each reply */
    int last_id;
    bool told_of_framing;
};

/* unfenced_server_close() must follow, even on failure. */
int unfenced_server_open(struct unfenced_server *server, char *const *command, int64_t timeout_ms,
                         struct error *error);
/* `params` is a JSON object. The reply, which may be an error, is valid until the next call. */
int unfenced_server_ask(struct unfenced_server *server, const char *method, const char *params,
                        struct reply *reply, struct error *error);
void unfenced_server_notify(struct unfenced_server *server, const char *method);
/* Ends the server and all that it started. */
void unfenced_server_close(struct unfenced_server *server);
