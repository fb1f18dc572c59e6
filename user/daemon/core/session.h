/* A session: one server or command, with all that it starts. */
#pragma once

#include "base/proc/credentials.h"
#include "daemon/cgroups/session_cgroup.h"
#include "daemon/core/server_restart.h"
#include "daemon/core/spawn_timing.h"
#include "daemon/rules/breach.h"
#include "daemon/rules/helper_patterns.h"

enum {
    SESSION_ID_SIZE = 13,
};

enum session_phase {
    SESSION_OPEN,
    SESSION_ENDING,
    SESSION_TERMINATING, /* its processes have had SIGTERM */
    SESSION_KILLING,
    SESSION_CLOSED, /* only what it was told to keep is left */
};

TAILQ_HEAD(call_list, call);

struct session {
    struct daemon *daemon;
    TAILQ_ENTRY(session) link;
    TAILQ_ENTRY(session) unsettled_link;
    bool unsettled;

    char id[SESSION_ID_SIZE];
    uid_t uid;
    char *name;
    char *grant;
    cJSON *command; /* masked */
    bool observe;
    struct resources wanted; /* with the defaults, and before the ceiling */
    struct resources stated; /* without the defaults */
    struct limits limits;
    struct helper_patterns helpers;
    int64_t began;

    struct connection *connection; /* NULL once the gate is gone */
    struct credentials gate;       /* holds a pidfd only while an adopted session waits for its gate */
    struct event *gate_exit;
    enum session_phase phase;
    bool in_grace; /* while ENDING: its gate has died, and its server has time to exit by itself */
    struct breach grace_limit; /* the limit that ends that time */
    bool started;              /* session.start is in the log */
    uint32_t output;           /* the inode of the server's stdout */
    bool counts_cpu;
    bool warned_of_cpus;
    bool warned_of_sampling;
    const char *end_reason; /* as its gate gave it, or NULL */
    int64_t reaped;
    int64_t killed; /* processes that outlasted SIGTERM */
    cJSON *notes;   /* for its next tool result */
    struct event *timer;
    struct table clients;                  /* by number */
    struct client *speaker;                /* of the message that is being handled, or NULL */
    struct session_ledger *session_ledger; /* NULL until it deals with a sandbox */

    struct attachment *attachment; /* NULL unless its server was already running */
    struct agent *agent;           /* NULL unless its server is a whole agent */
    struct tap_sync *tap_sync;     /* NULL unless its calls come from a tap */

    struct budget *budget; /* NULL with no probe */
    struct budget *pool;
    struct drained *drained; /* NULL unless it has processes under a probe of another layout */
    struct shared_limit_state limit_state;
    struct shared_limit_state pool_limit_state;
    struct session_cgroup session_cgroup;
    struct job *outer; /* the job that its gate runs in */
    TAILQ_HEAD(, job) jobs;

    uint32_t epoch; /* rises whenever a call starts or is answered */
    struct call_list in_flight;
    size_t in_flight_count;
    struct call_list recent; /* answered, and still open to `match`; the newest is last */
    size_t recent_count;
    struct call_list kept_for_jobs; /* the rest, kept while a job needs them */
    struct call_list unlogged;      /* answered, and call.end is still due */
    struct spawn_timing timing;
    struct server_restarts server_restarts;
    struct table inherited_env; /* see exec_env_sift() */
};

struct session_request {
    const struct credentials *gate;
    const char *name;
    const char *grant;
    const cJSON *command;
    const cJSON *helpers;
    struct resources resources;
    bool observe;
};

int session_begin(struct daemon *daemon, const struct session_request *request, struct session **opened,
                  struct error *error);
void session_free(struct session *session);

/* The steps of session_begin(), which adoption also takes. A NULL `id` asks for a new one. */
struct session *session_new(struct daemon *daemon, const char *id, uid_t uid);
void session_set_names(struct session *session, const char *name, const char *grant, const cJSON *command);
/* The one that binds it, or NULL. */
const struct ceiling *session_ceiling(const struct session *session);
/* Holds what it wants under the present ceiling, and tells the kernel. */
void session_apply_limits(struct session *session);
/* Takes the default limits from the server's cgroup, which is not the gate's when that is a sidecar. */
void session_suit_server(struct session *session, int pidfd);

/* Fences the gate's child: as the server, or as the job of `call`. Takes over `pidfd`. */
int session_enrol(struct session *session, int pidfd, struct call *call, struct error *error);
/* Makes sure that cpu_time is counted if the set of limits needs it. */
int session_require(struct session *session, const struct limits *limits, struct error *error);

/* Takes over `text`. */
void session_note(struct session *session, char *text);
/* The same for one client, or with 0 for whichever has the next result. */
void session_note_client(struct session *session, int64_t client, char *text);

/* Begins the end: SIGTERM, and SIGKILL 2 s later. */
void session_terminate(struct session *session);
/* Ends it at a limit of its own, and tells the gate why. */
void session_stop(struct session *session, const struct breach *breach, const char *last_command);

/* Asks for session_settle() once the current event has been handled. Calls and sessions are freed only
 * there, so no handler loses one from under its feet. */
void session_touch(struct session *session);
void session_settle(struct session *session);
/* Whether every job that the probe has begun is known. */
bool session_knows_all_jobs(const struct session *session);
