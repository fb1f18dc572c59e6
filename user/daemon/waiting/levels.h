/* The limits with `on_limit: wait` that calls are under at present. */
#pragma once

#include "daemon/core/session.h"
#include "daemon/rules/waiting.h"

/* What a gate is told of a call that waits, from its tool and levels_describe(). */
#define WAITS_FORMAT "forkfence: %s waits for %s."

struct level {
    struct wait_level plan; /* first, so that it converts to the whole */
    const struct budget *budget;
    uint32_t serial;
    enum breach_level kind;
    struct limits limits;
    bool is_used;     /* in this round */
    bool has_paused;  /* some call under it is paused */
    bool has_overdue; /* a call under it has waited for `max_wait` */

    /* When its memory was first and last found to be over the limit. */
    int64_t over_since;
    int64_t over_at;
};

static inline struct level *level_of(const struct wait_level *plan)
{
    return (struct level *)plan;
}

/* Whether any limit above the session's calls makes them wait. */
bool levels_bind(const struct session *session);

/* The nearest such limit, or NULL. It and those above it are put into `levels`, by the serials of their
 * budgets, with their present use. */
struct wait_level *levels_find(struct table *levels, const struct session *session);
/* Frees those that levels_find() has not found since the last call of levels_begin_round(), and appends a
 * pointer to each of the others to `list`. */
void levels_list(struct table *levels, struct buffer *list);
void levels_begin_round(struct table *levels);

/* Both are in milliseconds. The second is the shortest from this level upwards. */
int64_t level_max_wait(const struct wait_level *level);
int64_t levels_shortest_wait(const struct wait_level *nearest);
/* "memory under the session's limit of 1GiB". The caller frees it. */
char *levels_describe(struct wait_shortage shortage);
/* Sets `limit` and `lowest_above` for a call of the session that has these limits. */
void levels_read_call(const struct session *session, const struct limits *limits, struct wait_call *call);
void levels_read_use(const struct budget *budget, int64_t out[static WAIT_METERS]);
/* As wait_count_starting(), for such a call. */
void levels_count_starting(struct wait_level *nearest, const struct session *session,
                           const struct limits *limits);
