/* What the core tells the rest of the daemon, and the few things that it asks.
 *
 * The daemon has a fixed array of subscribers. They are called at once and in that order, and nothing is
 * queued, so an event's effects are complete before the core goes on. Any member may be NULL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "bpf/contract.h"

struct breach;
struct buffer;
struct call;
struct client;
struct daemon;
struct job;
struct limits;
struct session;

enum {
    MAX_SUBSCRIBERS = 29,
};

/* What was done when a limit was reached. */
enum limit_action {
    LIMIT_ACTION_KILL,
    LIMIT_ACTION_REFUSE,  /* only the fork or the thread that went over failed */
    LIMIT_ACTION_OBSERVE, /* nothing, because the limit is not enforced */
};

/* The decision on a call. There may be no struct call for it, since one that is denied or held gets none. */
struct call_decision {
    int64_t number;
    const char *request_id; /* JSON text, or NULL */
    const char *tool;
    const char *rule; /* that denies or holds the call; NULL if it is allowed */
    bool is_held;
    const char *traceparent; /* as the gate has sent it, or NULL */
};

/* Processes of a session that this daemon's probe does not see, because a subscriber fences them. */
struct unseen_processes {
    bool present;
    size_t count;
    bool server_runs;
    bool must_wait; /* the session is ending, and some of them have yet to be signalled or to die */
};

struct subscriber {
    /* Its place in the array, which daemon_init() fills in. See OWN_DATA(). */
    size_t index;

    /* Sessions. */

    /* A `fence` rule has made it. It has no job yet, and session_started follows. */
    void (*session_made_by_rule)(struct session *session);
    void (*session_started)(struct session *session);
    /* Something that a later daemon would need to know has changed. An error means that it was not kept. */
    int (*session_changed)(const struct session *session);
    void (*limits_applied)(struct session *session);
    /* The host's ceiling was replaced, and the session's limits follow the new one. */
    void (*ceiling_changed)(struct session *session);
    /* Its jobs or calls may have changed. It comes once for many changes: see session_touch(). */
    void (*session_settled)(struct session *session);
    /* Its processes are gone, but for `kept`. session_closed follows, once this has been saved. */
    void (*session_ended)(struct session *session, int64_t kept);
    void (*session_closed)(struct session *session);
    /* Its jobs and calls still exist. */
    void (*session_freeing)(struct session *session);
    /* Texts for the person who runs the session. After a failure, the session ends. */
    void (*notice)(const struct session *session, const char *text);
    void (*session_failed)(const struct session *session, const char *text);

    /* Clients. The first and the last also come for the session's own client. */

    void (*client_ending)(struct client *client);
    /* `reason` may be NULL. */
    void (*client_left)(const struct client *client, const char *reason);
    void (*client_freeing)(struct client *client);

    /* Calls. */

    void (*call_decided)(const struct client *client, const struct call_decision *decision);
    /* As session_changed. */
    int (*call_changed)(struct call *call);
    /* It was stopped while in flight, and `stopped` says why. */
    void (*call_stopped)(const struct call *call);
    /* Its reply is about to go. This is the last moment at which a stop can be told in it. */
    void (*call_replying)(struct call *call);
    /* It has been answered, and its last process is gone. */
    void (*call_ended)(const struct call *call);
    /* No later daemon needs to know of it. */
    void (*call_forgotten)(struct call *call);
    /* The lender must close the loan, and tell the core of the last calls that were made under it. */
    void (*loan_ending)(struct session *session);
    /* The daemon has learned whether the calls of a tool start processes. */
    void (*tool_spawns)(const struct session *session, const char *tool, bool spawns);

    /* Jobs and their processes. */

    /* The probe has begun it, and it has not been attributed yet. */
    void (*job_found)(struct job *job);
    void (*job_assigned)(struct job *job);
    /* A first process of it has exec'd. This comes before the exec is used to attribute the job. */
    void (*job_entered)(struct job *job);
    /* Nothing of it runs. Its limits are reviewed next. */
    void (*job_idle)(struct job *job);
    void (*job_freeing)(struct job *job);
    void (*process_exec)(const struct job *job, const struct probe_event *event, const char *argv,
                         size_t length);
    /* The process is older than its session. */
    void (*process_found)(const struct job *job, const struct process *process, const struct buffer *argv);
    void (*process_exit)(struct job *job, const struct probe_event *event);
    /* A subscriber has taken a process out of its job. */
    void (*process_released)(struct daemon *daemon);
    /* An event of the probe for which the core has no use. `data` is what follows it. */
    void (*other_probe_event)(struct job *job, const struct probe_event *event, const char *data);

    /* Limits and kills. `call` and `job` may be NULL. */

    void (*limit_hit)(const struct session *session, const struct call *call, const struct job *job,
                      const struct breach *breach, enum limit_action action);
    /* With neither `call` nor `job`, the operator has stopped the whole session. */
    void (*operator_killed)(const struct session *session, const struct call *call, const struct job *job,
                            uid_t operator_uid);
    /* The reaper has signalled the processes of every job that is ending. */
    void (*kill_round_done)(struct daemon *daemon);

    /* The probe. */

    void (*probe_loaded)(struct daemon *daemon);
    /* The probe is loaded, its sessions are adopted, and the daemon has a new ceiling or its first. */
    void (*ceiling_set)(struct daemon *daemon);
    void (*events_lost)(struct daemon *daemon, uint64_t count);
    /* Events may be missing, so whatever depends on them must be read from the probe's maps. */
    void (*sweep)(struct daemon *daemon);

    /* Questions. */

    /* The session for a budget that the probe has begun by a `fence` rule. See rule_session.h. */
    struct session *(*make_rule_session)(struct daemon *daemon, struct budget *budget);
    /* An error refuses a call with these limits, because the subscriber cannot enforce its part of them. */
    int (*check_call_limits)(struct session *session, const struct limits *limits, struct error *error);
    /* Whether a job in which nothing runs must be kept, because something may run in it later. */
    bool (*keeps_idle_job)(struct job *job);
    /* Whether the end of its session leaves the job running. */
    bool (*spares_job)(const struct job *job);
    /* Whether the job must still be stopped, even if nothing of it runs now. */
    bool (*job_needs_stop)(const struct job *job);
    /* The process is about to be signalled. Returns true if the subscriber has taken it out of the fence. */
    bool (*releases_process)(struct daemon *daemon, const struct process *process);
    /* Whether a process of a job that is ending may live a little longer. */
    bool (*delays_kill)(struct daemon *daemon, const struct process *process);
    /* Whether nothing is to end yet, although calls together have this many pages, and are over the limit of
     * that budget. The core asks again for as long as they are. */
    bool (*delays_memory_kill)(struct daemon *daemon, const struct budget *budget, int64_t pages);
    void (*describe_unseen)(const struct session *session, struct unseen_processes *unseen);
};

/* The pointer that `subscriber` may keep on a daemon, a session, a client or a job. It starts as NULL. */
#define OWN_DATA(object, subscriber) ((object)->subscriber_data[(subscriber)->index])

/* Runs `statement` for each item of a NULL-terminated array that has the member `hook`, as `each`. */
#define FOREACH_WITH_HOOK(array, hook, statement) \
    for (__auto_type cursor = &(array)[0]; *cursor; cursor++) { \
        __auto_type each = *cursor; \
        if (each->hook) \
            (statement); \
    }

/* Calls `hook` of each item of such an array. */
#define CALL_EACH(array, hook, ...) \
    do { \
        FOREACH_WITH_HOOK(array, hook, each->hook(__VA_ARGS__)) \
    } while (0)

/* The same until one gives a value that is not 0, false or NULL. Evaluates to that value. */
#define CALL_UNTIL_ANSWER(array, hook, ...) \
    ({ \
        __typeof__((array)[0]->hook(__VA_ARGS__)) first_answer = 0; \
        FOREACH_WITH_HOOK(array, hook, first_answer = first_answer ? first_answer : each->hook(__VA_ARGS__)) \
        first_answer; \
    })

#define PUBLISH(daemon, event, ...) CALL_EACH((daemon)->subscribers, event, __VA_ARGS__)
#define ASK(daemon, question, ...) CALL_UNTIL_ANSWER((daemon)->subscribers, question, __VA_ARGS__)

/* "kill", "refuse" or "observe". */
static inline const char *limit_action_name(enum limit_action action)
{
    return action == LIMIT_ACTION_KILL ? "kill" : action == LIMIT_ACTION_REFUSE ? "refuse" : "observe";
}
