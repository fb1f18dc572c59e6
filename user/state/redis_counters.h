/* Counters in the store that replicas share. Only user/state includes this. */
#pragma once

#include "state/redis.h"
#include "state/state.h"

/* The counters of one transaction. Set `redis`, and zero the rest. */
struct redis_counters {
    struct redis *redis;
    struct redis_value values[STATE_MAX_CHARGES + 1];
    struct window windows[STATE_MAX_CHARGES];
    size_t count;
    char *receipt; /* the key that shows that this call was counted, or NULL */
    bool counted;  /* that key existed already */

    void (*work)(void *context, int64_t now);
    void *context;
};

/* Adds a counter, unless it is there already. Its window is filled for redis_counters_transact(). */
struct window *redis_counters_add(struct redis_counters *shared, const char *owner,
                                  const struct charge *charge);
/* Makes the transaction happen only once for this call. */
void redis_counters_add_receipt(struct redis_counters *shared, const char *session, int64_t number);
/* Runs `work`, perhaps several times, and stores the windows that it has passed to redis_counters_change().
 */
int redis_counters_transact(struct redis_counters *shared, void (*work)(void *context, int64_t now),
                            void *context, struct error *error);
void redis_counters_change(struct redis_counters *shared, const struct window *window, int64_t now);
/* Stores the receipt too, if there is one. */
void redis_counters_mark_counted(struct redis_counters *shared);
void redis_counters_release(struct redis_counters *shared);
