/* Pacing gives the server one call of a spawning tool at a time, and the next one only when the server is
 * idle again. That time is the call's turn, and the daemon attributes what is forked in it to that call. No
 * call waits until a transport has named a local server with pacing_watch(). */
#pragma once

#include <event2/event.h>
#include <stdint.h>

#include "base/proc/idle.h"
#include "base/table.h"

struct gate_call;
struct call_table;

struct pacer {
    struct idle_watch server;
    bool (*delivered)(void *context);
    void *context;
    struct table spawning; /* names of tools */
    bool busy;             /* a paced call has gone, and the server has not been idle since */
    int64_t last_start;    /* of a paced call */
    size_t in_flight;      /* paced calls */
    struct event *timer;
};

/* What pacing knows of one call. */
struct call_pacing {
    enum {
        PACE_NONE,
        PACE_OWN_TURN,
        PACE_JOINED_TURN, /* it went during another call's turn */
    } turn;
    bool exempt;      /* it is part of a batch, which waiting would split */
    int64_t deadline; /* 0 unless pacing has held it */
};

/* For a server that is up and has had no call. `delivered` tells whether all that the gate has forwarded has
 * reached the server. */
void pacing_watch(struct call_table *calls, pid_t server, bool (*delivered)(void *context), void *context);
void pacing_release(struct pacer *pacer);
/* These two store and drop what the daemon has learned about tools. */
void pacing_set_spawning(struct pacer *pacer, const char *tool, bool spawns);
void pacing_forget_tools(struct pacer *pacer);

/* The rest is for the queue. It asks this only about a call that nothing else holds, because asking starts
 * the call's wait. */
bool pacing_allows(struct gate_call *call);
void pacing_start(struct gate_call *call);
void pacing_leave(struct gate_call *call);
