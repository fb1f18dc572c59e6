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
struct call_table {
    struct link *link;
    struct gate_client own;
    struct resources limits; /* over the policy's, for every call */
    bool observe;
    struct host_policy *ceiling; /* NULL if the host has none */
    char *ceiling_fault;         /* it has one that this gate cannot read, so calls are refused */
    struct notifier *notifier;   /* NULL without --notify */
    bool left_sandboxes;         /* some that should have ended with the session may still exist */

    struct queue queue;
    struct pacing pacer;
    struct tool_info tool_info;
    int64_t last_number;
    struct table by_number;
};

enum gate_call_state {
    CALL_HELD,      /* for approval */
    CALL_QUEUED,    /* for its turn */
    CALL_ADMITTING, /* the daemon has been asked */
    CALL_DENIED,
    CALL_RUNNING,
    CALL_STOPPED, /* by the daemon, and not yet ended */
    CALL_ENDING,  /* its fate has been asked for */
    CALL_ENDED,
};

struct gate_call {
    struct call_table *calls;
    struct gate_client *client;
    int64_t number;
    enum gate_call_state state;
    bool admitted; /* false for a call that runs only because of --observe */
    bool waited;
    bool serial;
    int64_t asked_us;   /* this and the next stay 0 unless the daemon has a dashboard */
    int64_t latency_us; /* from then until its verdict */
    struct activity_mark fast_reply;
    struct queue_entry queue_entry;
    struct call_pacing pace;
    struct pending_approval *hold;
    struct effects *effects; /* until it is forwarded; NULL unless it concerns a sandbox */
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

static inline bool gate_call_is_waiting(const struct gate_call *call)
{
    return call->state == CALL_HELD || call->state == CALL_QUEUED;
}

/* Judges a call. `id` may be absent, and `size` is what the owner must keep if the call waits. `changed`,
 * unless NULL, tells of later states that the owner did not bring about, and may free the call. */
struct gate_call *gate_call_start(struct gate_client *client, const char *tool, struct json id,
                                  struct json arguments, size_t size, void (*changed)(void *owner),
                                  void *owner);
/* Asks for the call's fate, unless it can have none. If the call is freed before that comes, a stop is told
 * in a note. */
void gate_call_end(struct gate_call *call, const char *outcome);
/* Ends a call whose fate no longer matters, at once. */
void gate_call_dismiss(struct gate_call *call, const char *outcome);
void gate_call_free(struct gate_call *call);
DEFINE_CLEANUP(struct gate_call *, gate_call_free)

/* For the queue and for holds. The first asks the daemon for the call's budget and counters; the second
 * denies it, and takes over `text`. */
void gate_call_go(struct gate_call *call);
void gate_call_fail(struct gate_call *call, char *text);
/* Judges a call that has waited by the present ceiling. Returns false if that denies it. */
bool gate_call_review(struct gate_call *call);
/* Puts it in the audit log as denied by `rule`. */
void gate_call_record_denial(const struct gate_call *call, const char *rule);
void gate_call_tell_owner(struct gate_call *call);
struct gate_call *call_table_find(const struct call_table *calls, int64_t number);

bool call_table_have_ceiling(const struct call_table *calls);
/* Whether the call must run alone, by its policy or by the present ceiling. */
bool call_table_is_serial(const struct call_table *calls, const struct gate_call *call);
/* Borrows `fd`, which holds the policy's text. */
void call_table_set_ceiling(struct call_table *calls, bool present, int fd);
/* Appends the number of each call that the daemon has admitted, and that has not been ended. */
void call_table_list_running(struct call_table *calls, cJSON *numbers);
void call_table_stopped(struct call_table *calls, int64_t number, const char *text);
void call_table_release(struct call_table *calls);
