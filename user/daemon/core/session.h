/* A session: one server or command, with all that it starts. Only the core writes its members. */
#pragma once

#include "base/buffer.h"
#include "base/proc/credentials.h"
#include "daemon/core/client.h"
#include "daemon/core/daemon.h"
#include "daemon/core/lent_budget.h"
#include "daemon/core/server_restart.h"
#include "daemon/core/session_ops.h"
#include "daemon/core/spawn_timing.h"
#include "daemon/core/user.h"
#include "daemon/rules/breach.h"
#include "daemon/rules/helper_patterns.h"
#include "daemon/rules/spawn_timing.h"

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
    bool reviews_are_due; /* for one of its jobs */
    const struct session_ops *ops;
    void *subscriber_data[MAX_SUBSCRIBERS];

    char id[SESSION_ID_SIZE];
    uid_t uid;
    struct user *user;    /* whom `uid` counts for */
    struct pod_name *pod; /* NULL unless its processes are a pod's */
    char *name;
    char *profile;         /* of an agent; otherwise NULL */
    struct buffer command; /* masked words, each ended by a NUL */
    enum fenced_as fenced_as;
    bool is_released; /* its rule is gone, and its processes have left the probe */
    bool was_ending;  /* when the last daemon stopped */
    bool observe;
    bool only_watches;       /* it is under no ceiling, and no part of the host's total */
    struct resources wanted; /* with the defaults, and before the ceiling */
    struct resources stated; /* without the defaults */
    struct limits limits;
    struct helper_patterns helpers;
    int64_t began;

    struct credentials gate; /* holds a pidfd only while an adopted session waits for its gate */
    struct event *gate_exit;
    enum session_phase phase;
    bool in_grace; /* while ENDING: its gate has died, and its server has time to exit by itself */
    struct breach grace_limit; /* the limit that ends that time */
    bool started;              /* the subscribers have been told so */
    uint32_t output;           /* the inode of the server's stdout */
    bool counts_cpu;
    bool stopped_by_operator;
    const char *end_reason; /* as its gate gave it, or NULL */
    int64_t reaped;         /* processes that were sent SIGTERM at its end */
    int64_t killed;         /* processes that outlasted SIGTERM */
    int stop_waits;         /* how often its end has been put off for a container engine */

    struct event *timer;
    struct client own_client;
    struct table clients; /* the others, by number */

    struct budget *budget; /* NULL with no probe */
    struct budget *pool;
    struct lent_budget lent;
    struct shared_limit_state limit_state;
    struct shared_limit_state pool_limit_state;

    struct job *outer; /* the job that its gate runs in */
    TAILQ_HEAD(, job) jobs;
    size_t held_jobs; /* see hold_job in session_ops.h */

    uint32_t epoch; /* rises whenever a call starts or is answered */
    struct call_list in_flight;
    size_t in_flight_count;
    struct table in_flight_by_number;
    struct limit_group *in_flight_groups;
    struct call_list recent; /* answered, and still open to `match`; the newest is last */
    size_t recent_count;
    struct call_list kept_for_jobs; /* the other answered ones, kept while a job needs them */
    struct call_list unlogged;      /* answered, and call.end is still due */
    struct spawn_timing timing;
    struct server_restarts server_restarts;
    struct table inherited_env;    /* see exec_env_sift() */
    struct table running_commands; /* see culprit.h */
    uint32_t pid_at_limit;         /* the process that last reached a limit */
};

struct session_request {
    const struct credentials *gate;
    const struct pod_name *pod; /* in which the gate runs, or NULL */
    const char *name;
    const char *grant;
    const char *const *command; /* this and the next end with NULL, and may be NULL */
    const char *const *helpers;
    struct resources resources;
    bool observe;
};

int session_begin(struct daemon *daemon, const struct session_request *request, struct session **opened,
                  struct error *error);
void session_free(struct session *session);

/* The steps of session_begin(), which adoption also takes. A NULL `id` asks for a new one. */
struct session *session_new(struct daemon *daemon, const char *id, uid_t uid);
void session_set_names(struct session *session, const char *name, const char *grant,
                       const char *const *command);
/* Copies `pod`, which may be NULL. */
void session_set_pod(struct session *session, const struct pod_name *pod);
/* Takes its default limits, and in a pod its container, from this process. */
void session_take_defaults_of(struct session *session, pid_t pid);

/* Moves a budget that the probe or an earlier daemon has made for it from the host, or from another budget of
 * a user, to its own user. A session that is nested or only watches stays where it is. */
void session_join_user(struct session *session);

/* Takes the limits and helpers that its gate states now, after a reload or a restart of the daemon. */
int session_set_policy(struct session *session, const struct resources *stated, const char *const *helpers,
                       struct error *error);
/* Makes a gated session another kind, before it has a job or while it is adopted. */
void session_set_kind(struct session *session, const struct session_ops *ops);
void session_set_profile(struct session *session, const char *name);
bool session_is_gated(const struct session *session);
/* Takes it from under the ceiling and the host's total. */
void session_only_watch(struct session *session);

/* The ceiling whose limits for a session and a call bind it, or NULL. */
const struct ceiling *session_ceiling(const struct session *session);
/* Computes its limits from what it wants and the present ceiling, and gives them to the probe. */
void session_apply_limits(struct session *session);
/* Takes the default limits from the server's cgroup, which is not the gate's when that is a sidecar. */
void session_suit_server(struct session *session, int pidfd);

/* Fences the gate's child: as the server, or as the job of `call`. Takes over `pidfd`. */
int session_enrol(struct session *session, int pidfd, struct call *call, struct error *error);
/* Makes sure that CPU time and bytes written are counted if these limits need them. */
int session_require(struct session *session, const struct limits *limits, struct error *error);

/* Processes from now on are jobs, and no longer the server's launchers or workers. */
void session_end_startup(struct session *session);
/* Takes every limit off its processes, and moves the sessions inside it out, so that it can release them. */
void session_lift_limits(struct session *session);
/* The sessions that run inside its jobs go on under their own limits and their users'. */
void session_move_inner_out(const struct session *session);
/* Refunds the processes that a walk has released. */
void session_clear_running(struct session *session);

/* These publish the events of events.h. session_announce_start() does so only once. */
void session_announce_start(struct session *session);
int session_save(const struct session *session);
void session_notice(const struct session *session, const char *format, ...) PRINTF(2, 3);
void session_report_limit(const struct session *session, const struct call *call, const struct job *job,
                          const struct breach *breach, enum limit_action action);
/* The same for a stop whose text the caller has made. `command` may be NULL. */
void session_report_stop(const struct session *session, const struct call *call, const struct job *job,
                         const struct breach *breach, const char *command, const char *text);
struct unseen_processes session_unseen_processes(const struct session *session);

/* Tells the agent in the session's next tool result. Takes over `text`. */
void session_note(struct session *session, char *text);
/* The same for one client, or with 0 for whichever has the next result. */
void session_note_client(struct session *session, int64_t client, char *text);

/* Moves the notes that a tool result of this client is to carry. */
void session_take_notes(struct client *client, struct notes *taken);

/* Begins the end: SIGTERM, and SIGKILL 2 s later. */
void session_terminate(struct session *session);
/* The same, after telling the gate why. */
void session_fail(struct session *session, const char *cause);
/* Ends it at a limit of its own, and tells the gate why. `server` is the job that reached it, or NULL. */
void session_stop(struct session *session, const struct breach *breach, const struct job *server);

/* Asks for session_settle() once the current event has been handled. Calls and sessions are freed only
 * there, so no handler loses one from under its feet. */
void session_touch(struct session *session);
void session_settle(struct session *session);
/* Whether every job that the probe has begun is known. */
bool session_knows_all_jobs(const struct session *session);
