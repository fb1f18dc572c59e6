/* The time that a call has waited for room under `on_limit: wait`. The core only keeps this record, and
 * leaves that time out of the call's timeouts. A feature decides who waits. */
#pragma once

#include <stdint.h>

struct call;

struct call_wait {
    int64_t held_ms;         /* before it was admitted */
    int64_t paused_ms;       /* in the pauses that are over */
    int64_t reply_paused_ms; /* the part of its pauses that came before its reply */
    int64_t paused_since;    /* 0 unless it is paused now */
    char *cause;             /* of its last wait, as in "memory under the session's limit of 1GiB"; or NULL */
};

int64_t call_paused_ms(const struct call *call);
/* Held and paused together. */
int64_t call_waited_ms(const struct call *call);

/* Records that it was held before its admission. `cause` may be NULL. */
void call_was_held(struct call *call, int64_t held_ms, const char *cause);
/* Begins a pause, or changes the cause of the present one. */
void call_begin_pause(struct call *call, const char *cause);
/* Does nothing unless it is paused. */
void call_end_pause(struct call *call);
/* Tells the agent how long the call has waited, unless that is too short to matter. */
void call_tell_wait(struct call *call);
