/* A session as its gate sees it: the daemon, the command, signals, and the way it all ends. */
#pragma once

#include "base/proc/descendants.h"
#include "gate/calls/call.h"
#include "gate/session/child.h"
#include "gate/session/grace.h"
#include "state/address.h"

struct session_options {
    char *const *command;
    struct policy *policy;
    struct resources limits;         /* of each call, over the policy */
    struct resources session_limits; /* over the policy's resources.session */
    uint32_t unenforced; /* a bit for each resource of a session that this command cannot enforce */
    const char *name;    /* NULL: after the command */
    const char *grant;   /* NULL: the user's name */
    const char *audit_path;
    const char *state_path;
    struct redis_address counters;
    const char *cgroup_path;
    struct onlooker *onlooker; /* for a private daemon, or NULL */
    const char *socket_path;
    int64_t daemon_wait_ms; /* for a daemon that is away or silent */
    const char *notify;     /* a shell command, or NULL */
    bool observe;
    bool shows_events; /* the command prints what it observes, so it needs no audit log for that */
    bool no_probe;
    bool remote;      /* the server runs elsewhere, so a private daemon needs no probe */
    bool home;        /* see guest.h */
    bool agent;       /* every signal is the command's business, and so is job control */
    bool interactive; /* SIGINT is the command's business, and does not end the session */
};

enum session_state {
    SESSION_OPEN,
    SESSION_CLOSING,
    SESSION_CLOSED,
};

struct session {
    const struct session_options *options;
    enum session_state state;
    struct event_base *base;
    int64_t began;
    struct resources resources; /* as stated, without the defaults and the ceiling */
    struct calls calls;
    struct child child;
    bool started;      /* the command was released */
    bool failed;       /* and stderr says why */
    bool daemon_died;  /* it hung up with no word */
    int signal_number; /* that asked the gate to stop */

    /* Unless NULL, an orderly end waits until this returns true: session_close() only sets `leaving`, and is
     * to be called again. */
    bool (*take_leave)(void *context);
    void *leave_context;
    bool leaving;
    struct grace grace;
    struct event *idle_timer; /* NULL unless it has had an idle_timeout */
    bool timed_out;           /* it ends at that limit */

    const char *address; /* of the daemon; NULL for a private one */
    char *agent_address; /* what that points to, if it is the daemon of an agent around this gate */
    cJSON *description;  /* its `open`, and then its id too */
    bool answered;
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

    /* See guest.h. */
    LIST_HEAD(, session) guests;
    char *guest_address;
    struct session *home;
    LIST_ENTRY(session) guest_entry;
    struct event *wake;
    bool opened;
};

/* Reaches or starts a daemon, leaves sudo's privilege, and opens the session. On false, go on to
 * session_end(). */
bool session_open(struct session *session, const struct session_options *options);
/* Starts the command, fenced. `call` is the number of the call whose job it is, or 0 for a server. */
void session_start(struct session *session, int64_t call, int stdin_fd, int stdout_fd);
/* Instead, fences a server that is already running. The session's end leaves it and its processes as they
 * are, but for those of calls if `kill_calls`. Borrows `pidfd`, whose exit is the caller's to watch. Takes
 * over `tap`, which is NULL but for a tap. Returns whether the session is still open. */
bool session_seize(struct session *session, int pidfd, bool kill_calls, cJSON *tap);
/* Instead, for a server that runs elsewhere. Returns whether the session is still open. */
bool session_start_remote(struct session *session);

/* Steps of the above, which homes and guests also take. session_link() takes over `fd`. */
void session_init(struct session *session, const struct session_options *options);
bool session_connect(struct session *session, const struct session_options *options);
void session_link(struct session *session, int fd);
cJSON *session_describe(const struct session_options *options, const char *user);
cJSON *session_describe_seizure(const struct session *session, bool kill_calls);
question_callback session_hear_answer;
void session_wake(struct session *session);

/* What the policy and --session-limit state, less what the command cannot enforce. */
struct resources session_stated_resources(const struct session_options *options);
/* The `resources.session` of the host's ceiling, which is empty if there is none. */
struct resources session_ceiling_resources(const struct session *session);

/* Waits for events and handles them, once. */
void session_step(struct session *session);

/* Begins the end. SESSION_CLOSED follows, once the session's processes are gone. */
void session_close(struct session *session);
/* Says why on stderr, and closes. */
void session_fail(struct session *session, const char *format, ...) PRINTF(2, 3);
/* Closes, and waits for SESSION_CLOSED. */
void session_finish(struct session *session);

/* Finishes and releases the session. Returns its outcome in the form of a wait() status: the command's, or an
 * exit with 1 if the session failed, and with 2 if it never started. */
int session_end(struct session *session);
