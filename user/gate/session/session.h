/* A session as its gate sees it: the daemon, the command, signals, and the way it all ends. */
#pragma once

#include "base/proc/descendants.h"
#include "gate/calls/call_table.h"
#include "gate/session/child.h"
#include "gate/session/grace.h"
#include "state/address.h"

struct gate_session_options {
    char *const *command;
    struct policy_file *policy_file; /* a session starts with its latest version */
    const struct policy *policy;     /* the first version, for what is checked at the start */
    struct resources limits;         /* of each call, over the policy */
    struct resources session_limits; /* over the policy's resources.session */
    uint32_t unenforced; /* a bit for each resource of a session that this command cannot enforce */
    const char *name;    /* NULL: after the command */
    const char *grant;   /* NULL: the user's name */
    const char *audit_path;
    const char *state_path;
    struct redis_address counters;
    const char *cgroup_path;
    const struct dashboard_options *dashboard; /* for a private daemon, or NULL */
    /* Forks a private daemon for the user `uid`, and gives the socket to it. It is called before any event
     * loop or child exists. */
    int (*start_daemon)(const struct gate_session_options *options, uid_t uid, int *fd, pid_t *pid,
                        struct error *error);
    const char *socket_path;
    int64_t daemon_wait_ms; /* for a daemon that is away or silent */
    const char *notify;     /* a shell command, or NULL */
    bool observe;
    bool shows_events; /* the command prints what it observes, so it needs no audit log for that */
    bool no_probe;
    bool remote;       /* the server runs elsewhere, so a private daemon needs no probe */
    bool loop_owner;   /* see shared_loop.h */
    bool agent;        /* every signal goes to the command, and the gate follows its job control */
    bool is_rule_gate; /* the session is the daemon's, so the gate only ever leaves it */
    bool interactive;  /* SIGINT goes to the command, and does not end the session */
};

enum gate_session_state {
    GATE_SESSION_OPEN,
    GATE_SESSION_CLOSING,
    GATE_SESSION_CLOSED,
};

struct gate_session {
    const struct gate_session_options *options;
    enum gate_session_state state;
    struct event_base *base;
    int64_t began;
    struct resources resources;                  /* as stated, without the defaults and the ceiling */
    const struct policy_version *policy_version; /* the one in force */
    struct policy_version *proposed_version;     /* one that the daemon has yet to accept, or NULL */
    /* Unless NULL, it is called after a reload has put the new policy into `calls.own.policy`. What it sends
     * reaches the daemon before the operator is answered. */
    void (*policy_reloaded)(struct gate_session *session);
    struct call_table calls;
    struct child child;
    bool started;      /* the command was released */
    bool failed;       /* stderr has been told why */
    bool daemon_died;  /* it hung up without sending `error` */
    bool was_paused;   /* the daemon has said so of some call */
    int signal_number; /* that asked the gate to stop */

    /* Unless NULL, an orderly end waits until this returns true: gate_session_close() only sets `leaving`,
     * and is to be called again. */
    bool (*ready_to_close)(void *context);
    void *leave_context;
    bool leaving;
    struct grace grace;
    struct event *idle_timer; /* NULL unless it has had an idle_timeout */
    bool timed_out;           /* the idle_timeout is ending it */

    const char *address;             /* of the daemon; NULL for a private one */
    char *agent_address;             /* owns `address`, if the daemon is that of an agent around this gate */
    struct control_message *opening; /* its `open`; `resume` repeats this and the next two */
    char *id;                        /* NULL until it is opened */
    struct control_message *agent_rules; /* NULL but for an agent */
    bool answered;                       /* the daemon has answered the last step of the start */
    enum {
        DAEMON_SERVING,
        DAEMON_CLOSED,
        DAEMON_LOST,
    } daemon;
    pid_t daemon_pid; /* 0 once it has exited */
    struct event *signals;
    struct event *close_timer;
    int64_t close_deadline;
    int64_t sweep_start; /* 0 unless the gate is ending its descendants itself */
    bool sweep_killed;   /* it has had to send SIGKILL */
    bool swept;
    struct excluded_pids excluded_pids;
    char *user;
    struct error failure;

    /* See shared_loop.h. */
    LIST_HEAD(, gate_session) shared_sessions;
    char *shared_session_address;
    struct gate_session *loop_owner;
    LIST_ENTRY(gate_session) shared_session_entry;
    struct event *wake;
    bool opened;
};

/* Reaches or starts a daemon, leaves sudo's privilege, and opens the session. On false, go on to
 * gate_session_end(). */
bool gate_session_open(struct gate_session *session, const struct gate_session_options *options);
/* Starts the command, fenced. `call` is the number of the call whose job it is, or 0 for a server. */
void gate_session_start(struct gate_session *session, int64_t call, int stdin_fd, int stdout_fd);
/* Instead, fences a server that is already running. The session's end leaves it and its processes as they
 * are, but for those of calls if `kill_calls`. Borrows `pidfd`, whose exit is the caller's to watch. `tap` is
 * NULL, or for a tap the resources of a job whose call is not known yet. Returns whether the session is still
 * open. */
bool gate_session_attach(struct gate_session *session, int pidfd, bool kill_calls,
                         const struct resources *tap);
/* Instead, for a server that runs elsewhere. Returns whether the session is still open. */
bool gate_session_start_remote(struct gate_session *session);
/* Before gate_session_start(), makes the session a whole agent's, in which each job is a call.
 * A later call replaces the rules. */
void gate_session_set_agent(struct gate_session *session, const struct agent_rules *rules);
/* Tells the daemon that the server reads its input, so that later processes are jobs. `callback` and
 * `context` are as for link_request(). */
void gate_session_ask_ready(struct gate_session *session, answer_callback *callback, void *context);

/* A rule gate takes these two steps in the place of all the above. The first takes over `fd`, its socket to
 * the daemon. After the second the gate has the ceiling, unless that returns false. */
void gate_session_init_for_rule(struct gate_session *session, const struct gate_session_options *options,
                                int fd);
bool gate_session_join(struct gate_session *session);

/* Steps of the above, which loop owners and shared sessions also take. gate_session_link() takes over `fd`.
 */
void gate_session_init(struct gate_session *session, const struct gate_session_options *options);
bool gate_session_connect(struct gate_session *session, const struct gate_session_options *options);
void gate_session_link(struct gate_session *session, int fd);
struct control_message *gate_session_describe(const struct gate_session *session, const char *user);
/* The result borrows from `version`. */
struct policy_summary gate_session_describe_policy(const struct gate_session_options *options,
                                                   const struct policy_version *version);
struct control_message gate_session_describe_attach(const struct gate_session *session, bool kill_calls);
answer_callback gate_session_on_answer;
void gate_session_wake(struct gate_session *session);

static inline struct policy_stack gate_session_stack(const struct gate_session *session)
{
    return gate_client_stack(&session->calls.own);
}

/* Waits for events and handles them, once. */
void gate_session_step(struct gate_session *session);

/* Begins the end. GATE_SESSION_CLOSED follows, once the session's processes are gone. */
void gate_session_close(struct gate_session *session);
/* Says why on stderr, and closes. */
void gate_session_fail(struct gate_session *session, const char *format, ...) PRINTF(2, 3);
/* Closes, and waits for GATE_SESSION_CLOSED. */
void gate_session_finish(struct gate_session *session);

/* Finishes and releases the session. Returns its outcome in the form of a wait() status: the command's, or an
 * exit with 1 if the session failed, and with 2 if it never started. */
int gate_session_end(struct gate_session *session);
