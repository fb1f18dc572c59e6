/* A stdio server that is started only to be asked a few things, one at a time. It is not fenced. */
#pragma once

#include "base/io/line_reader.h"
#include "base/io/writer.h"
#include "base/proc/descendants.h"
#include "gate/session/child.h"
#include "mcp/reply.h"

struct stdio_client {
    struct event_base *base;
    struct child child;
    struct excluded_pids excluded_pids;
    struct line_reader reader;
    struct writer writer;
    struct event *signals[3];
    int signal_number;  /* that asked this process to stop */
    int64_t timeout_ms; /* for each reply */
    int last_id;
    bool told_of_framing;
};

/* stdio_client_close() must follow, even on failure. */
int stdio_client_open(struct stdio_client *client, char *const *command, int64_t timeout_ms,
                      struct error *error);
/* `params` is a JSON object. The reply, which may be an error, is valid until the next question. */
int stdio_client_ask(struct stdio_client *client, const char *method, const char *params, struct reply *reply,
                     struct error *error);
void stdio_client_notify(struct stdio_client *client, const char *method);
/* Ends the server and all that it started. */
void stdio_client_close(struct stdio_client *client);
