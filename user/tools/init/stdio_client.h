/* A stdio server that is started only to be asked a few things, one at a time. It is not fenced. */
#pragma once

#include "base/io/line_reader.h"
#include "base/io/writer.h"
#include "base/proc/descendants.h"
#include "gate/session/child.h"
#include "mcp/reply.h"

struct dialogue {
    struct event_base *base;
    struct child child;
    struct spared spared;
    struct reader reader;
    struct writer writer;
    struct event *signals[3];
    int signal_number; /* that asked this process to stop */
    int64_t patience;  /* for each reply */
    int last_id;
    bool told_of_framing;
};

/* dialogue_close() must follow, even on failure. */
int dialogue_open(struct dialogue *dialogue, char *const *command, int64_t patience, struct error *error);
/* `params` is a JSON object. The reply, which may be an error, is valid until the next question. */
int dialogue_ask(struct dialogue *dialogue, const char *method, const char *params, struct reply *reply,
                 struct error *error);
void dialogue_notify(struct dialogue *dialogue, const char *method);
/* Ends the server and all that it started. */
void dialogue_close(struct dialogue *dialogue);
