/* What drain.c knows of an old probe, and how the limits that it reaches are told. */
#pragma once

#include "daemon/core/call.h"
#include "daemon/restart/restore.h"
#include "probe/old_probe.h"

/* These need the daemon to measure each job. */
#define DRAIN_UNENFORCED "cpu_time, and the memory that only sampling finds"

/* One old probe. */
struct drain {
    struct daemon *daemon;
    struct drain *next;
    struct old_probe *probe;
    struct drained **sessions; /* this and the next are by the index of an old budget */
    uint32_t *reported;        /* the bits of budget.hit that were logged */
    struct event *timer;
};

/* A call that is in flight or has processes there. */
struct drained_call {
    struct call *call;
    uint32_t index; /* of its old budget, or BUDGET_NONE */
    size_t processes;
};

/* A session that has processes there. */
struct drained {
    struct drain *drain;
    struct session *session;
    uint32_t index;
    struct drained_call *calls;
    size_t call_count;
    size_t processes;
    size_t doomed; /* those of them that are being ended */
    bool server_runs;
    bool terminated; /* its processes have had SIGTERM */
};

/* What an old budget lies under. */
struct drain_place {
    struct drained *session; /* this and the next may be NULL */
    struct drained_call *call;
    bool shared; /* several calls may own it */
    bool ending;
    bool is_by_rule; /* its nearest session is one that a `fence` rule made */
};

/* NULL unless the session has processes under an old probe. */
static inline struct drained *drained_of(const struct session *session)
{
    return FEATURE_DATA(session, restart_feature);
}

struct drain_place drain_locate(const struct drain *drain, uint32_t index);
/* Logs and tells each limit that the old probe has reached since the last time. */
void drain_report(struct drain *drain);
