/* The life of a call, from the policy's verdict to its fate, whatever carries it. */
#pragma once

#include "base/table.h"
#include "gate/calls/client.h"
#include "gate/calls/host_policy.h"
#include "gate/calls/pacing.h"
#include "gate/calls/queue.h"
#include "gate/link/link.h"
#include "gate/report/tool_info.h"
#include "protocol/notifier.h"

#define CALL_VIOLATION "forkfence: policy violation: "

/* What the calls of a session share. */
struct calls {
    struct link *link;
    struct party own;
    struct resources limits; /* over the policy's, for every call */
    bool observe;
    struct host_policy *ceiling; /* NULL if the host has none */
    char *ceiling_fault;         /* it has one that this gate cannot read, so calls are refused */
    struct notifier *notifier;   /* NULL without --notify */
    bool left_sandboxes;         /* some that should have ended with the session may still exist */

    struct turnstile turnstile;
    struct pacer pacer;
    struct briefing briefing;
    int64_t last_number;
    struct table by_number;
};

enum call_state {
    CALL_HELD,      /* for approval */
    CALL_QUEUED,    /* for its turn */
    CALL_ADMITTING, /* the daemon has been asked */
    CALL_DENIED,
    CALL_RUNNING,
    CALL_STOPPED, /* by the daemon, and not yet ended */
    CALL_ENDING,  /* its fate has been asked for */
    CALL_ENDED,
};

struct call {
    struct calls *calls;
    struct party *party;
    int64_t number;
    enum call_state state;
    bool admitted; /* false for a call that runs only because of --observe */
    bool waited;
    bool serial;
    int64_t asked_us;   /* this and the next stay 0 unless the daemon has a dashboard */
    int64_t latency_us; /* from then until its verdict */
    struct calm_mark calm;
    struct ticket ticket;
    struct pace pace;
    struct hold *hold;
    struct stakes *stakes; /* until it is forwarded; NULL unless it concerns a sandbox */
    char *tool;
    char *request_id;        /* as sent, or NULL */
    cJSON *words;            /* until it goes */
    struct buffer arguments; /* while it waits, for a ceiling that changes meanwhile */
    struct resources resources;
    char *text; /* for the agent: why the call was denied or stopped, or NULL */
    struct verdict verdict;
    struct host_policy *ceiling;
    struct verdict *ceiling_verdict; /* NULL with no ceiling */
    void (*changed)(void *owner);
    void *owner;
};

static inline bool call_is_waiting(const struct call *call)
{
    return call->state == CALL_HELD || call->state == CALL_QUEUED;
}

/* Judges a call. `id` may be absent, and `size` is what the owner must keep if the call waits. `changed`,
 * unless NULL, tells of later states that the owner did not bring about, and may free the call. */
struct call *call_start(struct party *party, const char *tool, struct json id, struct json arguments,
                        size_t size, void (*changed)(void *owner), void *owner);
/* Asks for the call's fate, unless it can have none. If the call is freed before that comes, a stop is told
 * in a note. */
void call_end(struct call *call, const char *outcome);
/* Ends a call whose fate no longer matters, at once. */
void call_dismiss(struct call *call, const char *outcome);
void call_free(struct call *call);
DEFINE_CLEANUP(struct call *, call_free)

/* For the turnstile and for holds. The first asks the daemon for the call's budget and counters; the second
 * denies it, and takes over `text`. */
void call_go(struct call *call);
void call_fail(struct call *call, char *text);
/* Judges a call that has waited by the present ceiling. Returns false if that denies it. */
bool call_review(struct call *call);
/* Puts it in the audit log as denied by `rule`. */
void call_record_denial(const struct call *call, const char *rule);
void call_tell_owner(struct call *call);
struct call *calls_find(const struct calls *calls, int64_t number);

bool calls_have_ceiling(const struct calls *calls);
/* Whether the call must run alone, by its policy or by the present ceiling. */
bool calls_is_serial(const struct calls *calls, const struct call *call);
/* Borrows `fd`, which holds the policy's text. */
void calls_set_ceiling(struct calls *calls, bool present, int fd);
/* Appends the number of each call that the daemon has admitted, and that has not been ended. */
void calls_list_running(struct calls *calls, cJSON *numbers);
void calls_stopped(struct calls *calls, int64_t number, const char *text);
void calls_release(struct calls *calls);
