/* Replays the calls of a log against a policy, with the log's own times as the clock. */
#pragma once

#include <stdio.h>

#include "audit/record.h"
#include "policy/policy.h"

struct replay;

struct replay_totals {
    uint64_t calls;
    uint64_t denied;
    uint64_t stopped;
    uint64_t held;
};

/* Unless `server` is NULL, only the calls of the server with that name count. */
struct replay *replay_new(const struct policy *policy, const char *server, FILE *out);
void replay_free(struct replay *replay);
DEFINE_CLEANUP(struct replay *, replay_free)

/* Prints a line for each call that would not simply have run. */
void replay_add_record(struct replay *replay, const struct record *record);
/* Prints the sums, and what could not be judged. */
struct replay_totals replay_finish(struct replay *replay);
