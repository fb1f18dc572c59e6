/* The calls that the dashboard remembers: those that are live, and the latest of the rest. */
#pragma once

#include <cjson/cJSON.h>

#include "daemon/core/job.h"
#include "daemon/dashboard/binding_limits.h"
#include "daemon/dashboard/processes.h"
#include "daemon/dashboard/usage_series.h"

enum {
    RECENT_MAX_CALLS = 4096,
    RECENT_MAX_BYTES = 16 << 20, /* of their usage series and processes */
    RECENT_LONGEST_TEXT = 256,   /* of a tool's name or a rule */
    RECENT_LONGEST_STOP = 2048,  /* of a text for the agent */
};

/* One user's part of the recent calls. When they are full, the user who has the most loses a call. */
struct recent_share {
    TAILQ_ENTRY(recent_share) link;
    uid_t uid;
    TAILQ_HEAD(, recent_call) over; /* by their end */
    size_t count;
    size_t size;
};

/* What the dashboard knows of one call. */
struct recent_call {
    TAILQ_ENTRY(recent_call) link;
    TAILQ_ENTRY(recent_call) over_link;
    char id[CALL_ID_SIZE];
    char session[SESSION_ID_SIZE];
    uid_t uid;
    struct recent_share *share;
    char *name;
    char *grant;
    char *tool;
    char *rule;        /* that denied or held it, or NULL */
    char *command;     /* the start of its first command line, or NULL */
    char *stopped;     /* why the daemon stopped it, or NULL */
    char *told;        /* what its gate has put into an answer about its denial or its stop, or NULL */
    bool was_told;     /* that answer is known to have been written to the agent */
    bool missed_start; /* it is older than its entry, so some of its command lines may be missing */
    char *waited_for;  /* the room that it last waited for, or NULL */
    const char *risk;  /* static, or NULL */
    const char *state; /* static: docs/guide/dashboard.md lists them */
    bool observed;     /* it runs although `rule` would have denied or held it */
    bool was_queued;
    bool over;
    int64_t date;     /* of its start, by the wall clock */
    int64_t began;    /* this and the next two are monotonic */
    int64_t admitted; /* 0 if it never was */
    int64_t ended;
    int64_t room_wait_ms; /* how long it was held or paused for want of room */
    cJSON *approval;      /* this and the next are records of the audit log, or NULL */
    cJSON *limit;

    struct binding_limits limits; /* as they last were while it ran */
    char *sandbox_limits; /* this and the next are as sandbox_limits_describe() writes them, or NULL */
    char *ceiling_sandbox_limits;
    bool session_observes;

    bool fenced; /* it ran under the probe; otherwise the members below are not set */
    struct usage_sample level;
    struct usage_sample peak;
    int64_t cpu_ms;
    int64_t disk_write_bytes; /* -1 if the kernel cannot count */
    struct usage_series series;
    struct exited_processes exited;
    size_t size;
};

struct recent_calls {
    struct daemon *daemon;
    TAILQ_HEAD(entry_list, recent_call) entries; /* by their start */
    TAILQ_HEAD(, recent_share) shares;           /* of the users who have an entry */
    struct table by_id;
    size_t size;
    struct process_records processes;
    struct event *timer; /* pending only while a call is live */
    bool soon;           /* the timer fires within USAGE_SERIES_SHORTEST_STEP_MS */
};

/* A call that waits in its gate, and that has no `call.start` record in this daemon. */
struct waiting_call {
    const char *id;
    const char *tool;
    const char *grant; /* NULL: the session's */
    const char *rule;  /* that holds it for approval; NULL if it is queued */
    int64_t waited_ms;
};

void recent_calls_init(struct recent_calls *recent, struct daemon *daemon);
void recent_calls_release(struct recent_calls *recent);

/* Takes a `call.start` record. The result is valid until the next call of a function below. */
struct recent_call *recent_calls_start(struct recent_calls *recent, const struct session *session,
                                       const cJSON *record);
/* The same for a call that waits. Returns NULL if the call has an entry already. */
struct recent_call *recent_calls_add_waiting(struct recent_calls *recent, const struct session *session,
                                             const struct waiting_call *call);
/* Does nothing unless the call still waits. */
void recent_calls_cancel_waiting(struct recent_calls *recent, const char *id);
/* Takes any other record of the audit log. */
void recent_calls_add_record(struct recent_calls *recent, const struct session *session, const cJSON *record);
/* Reads the budgets of the live calls, and learns of those that an earlier daemon admitted. */
void recent_calls_refresh(struct recent_calls *recent);
/* The same for one session, but it takes no sample. */
void recent_calls_refresh_session(struct recent_calls *recent, const struct session *session);
struct recent_call *recent_calls_find(const struct recent_calls *recent, const char *id);
