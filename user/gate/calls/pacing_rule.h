/* Whether pacing lets a call go, and how long it may make it wait. Pure: the caller gives the time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PACING_POLL_MS = 1,
    PACING_WAIT_PER_CALL_MS = 50 - 2 * PACING_POLL_MS,
    PACING_LONGEST_TURN_MS = 1000, /* the daemon trusts no turn for longer */
};

/* What pacing sees when it is asked about one call. */
struct pacing_snapshot {
    bool server_is_busy;  /* a paced call has gone, and the server has not been idle since */
    bool is_paced;        /* the call's tool spawns, and the call is not part of a batch */
    bool is_waiting;      /* the call has a place in the queue */
    int64_t deadline;     /* of its wait, or 0 if pacing has not held it yet */
    size_t size;          /* of its message */
    size_t waiting_count; /* this and the next describe the whole queue */
    size_t waiting_bytes;
};

enum pacing_decision {
    PACING_GO,
    PACING_BEGIN_WAIT, /* it waits, and needs a deadline */
    PACING_WAIT,
    PACING_JOIN, /* its deadline has passed, so it goes although the server is busy */
};

enum pacing_decision pacing_decide(const struct pacing_snapshot *snapshot, int64_t now);
/* For a call that begins to wait behind `ahead` others that pacing holds. */
int64_t pacing_deadline(size_t ahead, int64_t now);
/* Whether to go on polling for the end of a turn that no call waits for. */
bool pacing_watches_turn(int64_t last_start, int64_t now);
