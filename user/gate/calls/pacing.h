/* Pacing: of the calls of tools that spawn, the server gets one at a time, and the next once it is idle
 * again. What it forks meanwhile has the evidence `turn`. Until a transport names a local server, nothing
 * waits. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

#include "base/proc/idle.h"
#include "base/table.h"

struct gate_call;
struct call_table;

struct pacing {
    struct idle_watch server;
    bool (*delivered)(void *context);
    void *context;
    struct table spawning; /* names of tools */
    bool exempt;           /* the call that is starting is part of a batch, which waiting would split */
    bool busy;             /* a paced call has gone, and the server has not been idle since */
    int64_t last_gone;
    size_t in_flight; /* paced calls */
    struct event *timer;
};

/* A call's part in it. */
struct call_pacing {
    enum {
        PACE_NONE,
        PACE_OWN_TURN,
        PACE_JOINED_TURN, /* it could wait no longer */
    } turn;
    bool exempt;
    int64_t deadline; /* 0 unless pacing has held it */
};

/* For a server that is up and has had no call. `delivered` tells whether all that the gate has forwarded has
 * reached it. */
void pacing_watch(struct call_table *calls, pid_t server, bool (*delivered)(void *context), void *context);
void pacing_release(struct pacing *pacer);
/* What the daemon has learned. */
void pacing_set_spawning(struct pacing *pacer, const char *tool, bool spawns);
void pacing_forget_tools(struct pacing *pacer);

/* For the queue. The first is asked only about a call that nothing else holds, and starts its wait. */
bool pacing_allows(struct gate_call *call);
void pacing_pass(struct gate_call *call);
void pacing_leave(struct gate_call *call);
