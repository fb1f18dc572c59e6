/* Counters in the store that replicas share. Only user/state includes this. */
#pragma once

#include "state/redis.h"
#include "state/state.h"

/* The counters of one transaction. Set `remote`, and zero the rest. */
struct share {
    struct remote *remote;
    struct remote_value values[STATE_MAX_CHARGES + 1];
    struct window windows[STATE_MAX_CHARGES];
    size_t count;
    char *receipt; /* the key that shows that this call was counted, or NULL */
    bool counted;  /* it was there */

    void (*work)(void *context, int64_t now);
    void *context;
};

/* Adds a counter, unless it is there already. Its window is filled for share_transact(). */
struct window *share_add(struct share *share, const char *owner, const struct charge *charge);
/* Makes the transaction happen only once for this call. */
void share_add_receipt(struct share *share, const char *session, int64_t number);
/* Runs `work`, perhaps several times, and stores the windows that it has passed to share_change(). */
int share_transact(struct share *share, void (*work)(void *context, int64_t now), void *context,
                   struct error *error);
void share_change(struct share *share, const struct window *window, int64_t now);
/* Stores the receipt too, if there is one. */
void share_mark_counted(struct share *share);
void share_release(struct share *share);
