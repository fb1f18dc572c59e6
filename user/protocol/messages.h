/* Every message of the control socket, in both directions, as a plain struct. The table in messages.c gives
 * each op and member its name on the wire, and docs/internals/control.md tells how they are used.
 *
 * A zeroed member is an absent one. A member that is missing or has the wrong type reads as zero, and one
 * that this version does not know is ignored. A list of texts ends with NULL. A sender may leave such a list
 * NULL, but in a decoded or copied message it never is. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "policy/counter.h"
#include "policy/file.h"
#include "policy/resources.h"

struct cJSON;

enum {
    CONTROL_VERSION = 1,
    CONTROL_NOTE_FOR_PERSON = -1, /* a note that the model is not to read */
};

/* An agent's gate numbers the calls that hooks announce from here up. The daemon numbers the other commands
 * of an agent itself, below this. */
#define CONTROL_HOOK_NUMBERS (1LL << 32)

enum control_direction {
    TO_DAEMON,
    FROM_DAEMON,
};

/* Each comment names the member of struct control_message that the op uses, if it has one. */
enum control_op {
    OP_UNKNOWN,

    /* From a gate. */
    OP_ADMIT, /* admit */
    OP_END,   /* end */
    OP_LOAN_USED,
    OP_IDLE,   /* idle */
    OP_DENY,   /* deny */
    OP_OPEN,   /* open */
    OP_RESUME, /* resume */
    OP_JOIN,   /* from a rule gate */
    OP_SHARE,  /* share */
    OP_ENROL,  /* enrol; passes a pidfd */
    OP_AGENT,  /* agent */
    OP_ATTACH, /* attach; passes a pidfd */
    OP_REMOTE,
    OP_READY,
    OP_SYNCED,
    OP_HOLD,     /* hold */
    OP_WITHDRAW, /* withdraw */
    OP_SANDBOX,  /* sandbox */
    OP_DUE,      /* due; may pass a pipe */
    OP_TOOL,     /* tool */
    OP_QUEUED,   /* queued */
    OP_TOLD,     /* told */
    OP_PROPOSE,  /* propose */
    OP_SWITCHED, /* reload */
    OP_LEAVE,    /* leave */
    OP_CLOSE,    /* close */

    /* From an operator. The answer to each is any number of documents, and then OP_DONE. */
    OP_LIST,
    OP_STOPS,
    OP_EVENTS, /* events */
    OP_KILL,   /* target */
    OP_RELOAD, /* target */
    OP_SANDBOXES,
    OP_CONDEMN, /* target */
    OP_FORGET,  /* target */
    OP_APPROVALS,
    OP_DECIDE,    /* decide */
    OP_DASHBOARD, /* dashboard */
    OP_REPORT,    /* report */

    /* From `forkfence hook`. The answer is OP_DONE. */
    OP_HOOK, /* passes a socket */

    /* From a proxy in a pod, before it has a session. The answer is OP_DONE. */
    OP_FIND_SERVER, /* find_server */

    /* The daemon's answers to a gate. */
    OP_VERDICT, /* verdict */
    OP_FATE,    /* fate */
    OP_OPENED,  /* opened; may pass the ceiling's text */
    OP_SHARED,  /* shared */
    OP_ENROLLED,
    OP_ATTACHED,     /* may pass a tap's ring buffer */
    OP_READY_ANSWER, /* ready_answer; may pass the activity counters */
    OP_HELD,         /* held */
    OP_WITHDRAWN,    /* withdrawn */
    OP_NOTED,
    OP_ORDERS, /* orders */
    OP_LEFT,
    OP_CLOSED, /* closed */

    /* From the daemon, at any time. */
    OP_LOAN,     /* loan; passes the loan's memory */
    OP_STOPPED,  /* stopped */
    OP_ROOM,     /* room */
    OP_WAITING,  /* waiting */
    OP_DECISION, /* decision */
    OP_CEILING,  /* ceiling; may pass the ceiling's text */
    OP_REREAD,   /* reload */
    OP_SWITCH,   /* reload */
    OP_SPAWNS,   /* spawns */
    OP_NOTE,     /* note */
    OP_NOTICE,   /* text */
    OP_ERROR,    /* text */
    OP_SYNC,
    OP_RECORD, /* document */

    /* The daemon's answers to an operator. */
    OP_DONE,           /* done */
    OP_LISTED_SESSION, /* document, as for those that follow */
    OP_LISTED_CALL,
    OP_LISTED_PROCESS,
    OP_LISTED_STOP,
    OP_LISTED_APPROVAL,
    OP_LISTED_USAGE,
    OP_LISTED_SANDBOX, /* has no `op` on the wire */

    OP_COUNT,
};

/* For an integer whose absence means something other than 0. */
struct optional_integer {
    bool is_set;
    int64_t value;
};

static inline struct optional_integer optional_of(int64_t value)
{
    return (struct optional_integer){true, value};
}

static inline int64_t optional_or(struct optional_integer optional, int64_t otherwise)
{
    return optional.is_set ? optional.value : otherwise;
}

#define CONTROL_LIST(type) \
    struct { \
        const type *items; \
        size_t count; \
    }

/* What `admit`, `deny` and `hold` all say about a call. */
struct call_summary {
    int64_t number;         /* the gate's; it rises from 1 */
    const char *request_id; /* its JSON text */
    const char *tool;
    const char *rule; /* that denies or holds it */
    bool waited;      /* so later numbers may have overtaken it */
    const char *traceparent;
};

struct rule_charge {
    struct charge charge;
    const char *rule; /* the name under which its denial is logged; if absent, it reads as the counter's */
};

/* A kind of sandbox, of the ceiling or of the user's policy. */
struct kind_description {
    const char *name;
    bool ceiling;
    bool one_per_session;             /* its destroy call takes no id */
    int64_t max_time_ms;              /* 0: none */
    struct optional_integer max_live; /* this and the next are in `admit` */
    bool first_use;                   /* the call needs no slot if the session has its sandbox */
    const char *gone_if;              /* this and the next two are in `due` */
    const char *failed_if;
    bool has_idle_ttl;
};

struct admit_message {
    struct call_summary call; /* it has a rule only under --observe */
    bool again;               /* an earlier daemon was asked too */
    bool can_wait;            /* the gate can keep the call until there is room for it */
    int64_t waited_ms;        /* since the first verdict that had `wait`, by the gate's clock */
    const char *hold;         /* under --observe, the rule that would have held it */
    const char *turn;         /* of a paced call: "own" or "joined" */
    int64_t at_us;            /* from a tap or under a loan: when the call began, by the monotonic clock */
    struct resources resources;
    CONTROL_LIST(struct rule_charge) charges; /* the ceiling's first */
    CONTROL_LIST(struct kind_description) sandboxes;
    const char *const *words;
    const char *command; /* from a hook: the start of the shell command that the agent is about to run */
};

struct verdict_message {
    int64_t number;
    bool allow;
    const char *wait;                       /* there is no room yet; a sentence that says what is short */
    const char *reason;                     /* for a refusal that is not the policy's */
    struct optional_integer charge;         /* the index of a full counter */
    struct optional_integer retry_after_ms; /* with `charge`; -1 for never */
    struct optional_integer sandbox;        /* the index of a full kind */
    const char *sandbox_limit;              /* with `sandbox`: "max_live", "max_time" or "one_per_session" */
    bool fast_reply;                        /* the session has no job and no note */
    struct optional_integer activity;       /* with `fast_reply` and a probe: the activity counter */
};

/* It comes just before the verdict on the call with which the loan begins. */
struct loan_message {
    int64_t number;
    int64_t activity;                 /* as in that verdict */
    struct optional_integer calls;    /* with counters: how many more calls it covers */
    struct optional_integer until_ms; /* and until when, by the monotonic clock */
};

struct end_message {
    int64_t number;
    const char *outcome;
    int64_t latency_us; /* only to a daemon that has a dashboard */
    int64_t at_us;      /* from a tap or under a loan: when the server replied, by the monotonic clock */
    bool fast_reply;    /* the reply has gone, so no `fate` is to be sent */
};

struct fate_message {
    int64_t number;
    const char *stopped;
    const char *const *notes;
};

struct idle_message {
    struct optional_integer timeout_ms; /* the session has reached this idle_timeout */
    bool observed;
};

/* What the daemon needs to know of a user's policy, with --limit and --session-limit applied. */
struct policy_summary {
    bool cpus;                  /* some call may have that limit */
    struct resources resources; /* of the session */
    const char *const *helpers;
    struct policy_stamp stamp;
};

struct open_message {
    int64_t version;
    const char *name;
    const char *grant;
    const char *const *command;
    bool observe;
    struct policy_summary policy;
    bool reloads; /* the gate knows OP_REREAD */
};

struct propose_message {
    int64_t number;      /* of the reload */
    const char *refusal; /* why the gate cannot reload. Of the other members, only the next goes with it. */
    bool bad_file;       /* the refusal is the loader's error */
    struct policy_summary policy;
    struct resources call; /* of a tool that the policy does not list */
    struct resources loosest_call;
    const char *unenforced; /* the keys of the policy that this gate cannot enforce, or NULL */
};

struct program_resources {
    const char *name;
    struct resources resources;
};

/* An entry of `processes` in an agent's profile. */
struct process_rule {
    const char *kind;
    const char *pattern;
    bool after_wrapper;
};

struct agent_rules {
    const char *program;
    const char *profile; /* its name */
    CONTROL_LIST(struct process_rule) processes;
    const char *unannounced;    /* what follows if no hook announces a command; NULL if none is expected to */
    struct resources resources; /* of a call whose program is not listed */
    CONTROL_LIST(struct program_resources) programs;
    const char *const *through;
};

struct resume_message {
    struct open_message open;
    const char *session;
    const struct agent_rules *agent;
    CONTROL_LIST(int64_t) calls; /* those that have had a verdict and no fate */
};

struct find_server_message {
    int64_t port;
    CONTROL_LIST(int64_t) sockets; /* the inodes of those that listen on it */
};

struct opened_message {
    const char *session;
    const char *mechanism;
    bool watched;       /* the daemon has a dashboard */
    bool takes_reports; /* it has a dashboard, and knows OP_QUEUED and OP_TOLD */
    bool full_ledger;   /* it knows idle_ttl, max_time, failed_if and a destroy with no id */
    bool ceiling;
};

struct attach_message {
    struct resources resources; /* of each job that exists already */
    bool kill_calls;
    const struct resources *tap; /* of a job whose call is not known yet; NULL without a tap */
};

struct hold_message {
    struct call_summary call;
    const char *arguments; /* their JSON text */
    bool truncated;
    int64_t timeout_ms;
    int64_t waited_ms;
};

struct held_message {
    int64_t number;
    const char *reason; /* for refusing to hold it */
    const struct cJSON *approval;
};

struct withdraw_message {
    int64_t number;
    const char *outcome; /* "timeout" or "cancelled" */
};

struct decision_message {
    int64_t number;
    bool allow;
    const char *reason;
};

struct sandbox_message {
    int64_t number; /* for "created" and "none"; for "renewed", a call that is repeated, or 0 */
    /* "created", "gone", "failed", "used", which takes back an order for an idle one, "none", which only
     * frees the call's slots, or "renewed", when an upstream has replaced the session. */
    const char *what;
    const char *kind;
    bool ceiling;
    bool one_per_session; /* with this, "gone" needs no id */
    const char *id;
    bool numeric;       /* this and the next five are for "created" */
    const char *params; /* the members of its destroy call's `params` */
    int64_t ttl_ms;
    int64_t idle_ttl_ms;
    int64_t time_window_ms; /* of max_time */
    bool ends_with_session;
    const char *reason; /* for "gone" */
    const char *error;  /* for "failed" */
};

struct due_message {
    CONTROL_LIST(struct kind_description) sandboxes; /* the kinds that the gate can destroy */
    bool ending;
    bool eager;        /* skip the pause after a failure */
    bool offers_pipes; /* with which the daemon can destroy sandboxes if the gate is killed */
    const char *meta;  /* what the `params` of a request begin with */
    const char *pipe;  /* the one that it passes: "input" or "output" */
    /* For idle_ttl: whether the session has had a call since the last `due`, and the values of such calls'
     * arguments, each up to its first comma. `names_all` says that there were too many to list. */
    bool called;
    const char *const *names;
    bool names_all;
};

struct destroy_order {
    const char *kind;
    bool ceiling;
    const char *id;
    bool numeric;
    const char *params;
    bool one_per_session;
    const char *reason;
};

/* A sandbox that will soon be due, unless something changes. */
struct destroy_warning {
    const char *kind;
    const char *id; /* NULL for max_time, which concerns the whole kind */
    const char *reason;
    int64_t in_ms;
    bool one_per_session;
};

struct orders_message {
    CONTROL_LIST(struct destroy_order) orders;
    CONTROL_LIST(struct destroy_warning) warnings;
    struct optional_integer next_ms; /* until the next sandbox is due */
    bool unread;                     /* the daemon has never been able to read the ledger */
    const char *wants;               /* the pipe that the daemon lacks */
};

struct tool_message {
    const char *name;
    const char *grant; /* of the client whose policy this is, or NULL for the session's own */
    bool listed;
    const char *class;
    const char *risk;
    const char *guess; /* why it has that class, unless the policy states it */
    const char *action;
    const char *rules;
    struct resources resources;
    const char *sandbox_limits; /* as sandbox_limits_describe() writes them */
};

/* A call waits for its turn in the gate's queue. */
struct queued_message {
    int64_t number;
    bool is_cancelled; /* it has left the queue, and will be neither admitted nor denied */
    const char *tool;  /* this and the next two are absent with `is_cancelled` */
    const char *grant; /* of its client, or NULL for the session's own */
    int64_t waited_ms;
};

/* The gate has put a text for the agent into an answer. */
struct told_message {
    int64_t number; /* of the call that it is about, or 0 if the gate does not know that */
    const char *text;
    const char *grant; /* as above */
    bool is_note;      /* the text need not be about a denial or a stop */
    bool is_written;   /* the client's connection has taken the whole answer */
};

struct close_message {
    struct optional_integer grace_ms; /* the shutdown_grace that ran out */
    const char *reason;               /* "evicted" or "idle" */
};

struct decide_message {
    const char *id;
    bool allow;
    const char *reason;
};

struct report_message {
    int64_t since; /* this and the next are milliseconds since 1970, and both are included */
    int64_t until;
    const char *by; /* "user", "server" or "tool" */
};

/* Each comment names the requests whose answer has the member. */
struct done_message {
    int64_t pid_namespace; /* list, as are the next three */
    const char *policy_fault;
    const char *config_fault;
    struct optional_integer fence_rules;
    bool found;        /* kill, decide, reload, hook */
    int64_t left_out;  /* approvals */
    const char *lines; /* events, as are the next two */
    bool more;
    int64_t skipped;
    int64_t gaps;
    const char *link; /* dashboard, as are the next three */
    const char *url;
    const char *token;
    bool control;        /* the token may stop calls and sessions, and change the ledger */
    int64_t pid;         /* find_server */
    const char *refusal; /* find_server; hook; reload, as are the rest. NULL if it is done. */
    bool bad_file;
    const char *policy; /* the file's path */
    const char *unenforced;
    const char *warning;
};

/* Which of the MCP sessions that share a server a message is about. */
struct control_client {
    int64_t number; /* 0 for the session's own, which sends no grant */
    const char *grant;
};

struct control_message {
    enum control_op op;
    struct control_client client;
    union {
        struct admit_message admit;
        struct verdict_message verdict;
        struct loan_message loan;
        struct end_message end;
        struct fate_message fate;
        struct idle_message idle;
        struct call_summary deny;
        struct open_message open;
        struct resume_message resume;
        struct opened_message opened;
        struct find_server_message find_server;
        struct attach_message attach;
        struct hold_message hold;
        struct held_message held;
        struct withdraw_message withdraw;
        struct decision_message decision;
        struct sandbox_message sandbox;
        struct due_message due;
        struct orders_message orders;
        struct tool_message tool;
        struct queued_message queued;
        struct told_message told;
        struct propose_message propose;
        struct close_message close;
        struct decide_message decide;
        struct report_message report;
        struct done_message done;
        const struct agent_rules *agent;
        struct {
            int64_t sessions;
        } share;
        struct {
            const char *address;
        } shared;
        struct {
            int64_t number; /* under `exec`, of the call whose job the process is */
        } enrol;
        struct {
            struct optional_integer activity_index; /* of the session's counter */
        } ready_answer;
        struct {
            int64_t number;
        } withdrawn;
        struct {
            const char *reason; /* as for `close` */
        } leave;
        struct {
            bool left_sandboxes;
        } closed;
        struct {
            int64_t number;
            const char *text;
        } stopped;
        struct {
            int64_t number; /* of a call whose verdict had `wait` */
        } room;
        struct {
            int64_t number; /* of a call in flight that is paused */
            const char *text;
        } waiting;
        struct {
            int64_t number; /* of the call that it is about, 0, or CONTROL_NOTE_FOR_PERSON */
            const char *text;
        } note;
        struct {
            int64_t number; /* the daemon counts a session's reloads */
            bool accepted;  /* in `switch` */
        } reload;
        struct {
            bool present;
        } ceiling;
        struct {
            const char *tool;
            bool spawns;
        } spawns;
        struct {
            bool follow;
        } events;
        struct {
            bool control; /* as in `done` */
        } dashboard;
        struct {
            const char *id;
            bool of_container; /* for OP_KILL */
        } target;
        const char *text;
        /* A report for people and scripts. One that is listed is the whole line, so it may have the `op`. */
        const struct cJSON *document;
    };
};

/* A row of the table. */
struct control_op_info {
    const char *name; /* on the wire */
    enum control_direction direction;
    const struct codec_field *fields;
    enum control_op answer; /* OP_UNKNOWN if none is due */
    bool needs_session;
    int64_t least_wait_ms; /* the gate waits this long for the answer, even if its own wait is shorter */
};

const struct control_op_info *control_op_info(enum control_op op);
/* Whether the op is one whose whole line is a document. */
bool control_op_is_listed(enum control_op op);
/* The number of the call that the message is about, or 0. */
int64_t control_message_number(const struct control_message *message);

/* Appends one line, with its LF. Ill-formed UTF-8 in a text becomes U+FFFD. */
void control_message_encode(const struct control_message *message, struct buffer *out);

/* Holds what a decoded message points to. Zero it first. */
struct control_storage {
    struct cJSON *tree;
    struct arena_block *blocks;
};

void control_storage_release(struct control_storage *storage);

/* Returns -EBADMSG if the line is no JSON object. Any other failure fills `error`: -ENOSYS, with OP_UNKNOWN,
 * for an op that this direction does not have; and -EINVAL for a bad member, which leaves the others read. */
int control_message_decode(const char *line, size_t length, enum control_direction direction,
                           struct control_storage *storage, struct control_message *message,
                           struct error *error);

/* A copy that borrows nothing. Its members may be changed: freeing it frees only what was copied. */
struct control_message *control_message_copy(const struct control_message *message);
/* Only for a copy. Accepts NULL. */
void control_message_free(struct control_message *message);
DEFINE_CLEANUP(struct control_message *, control_message_free)
