#include "state/permits.h"

#include <math.h>
#include <sys/param.h>

#include "state/internal.h"
#include "state/permit_lock.h"

enum {
    MOST_PERMITS = 512,
    MAX_PER_PERMIT = 100,
    /* Permits are dated to their expiry, so they leave a window that much too late. In a window of this
     * length, that is less than the slice by which any amount may be late. */
    SHORTEST_WINDOW_MS = PERMITS_VALID_MS * WINDOW_SLICES,
};

#define FULLEST_SHARE 0.9 /* of `max`, so that a call which is denied rarely has to wait for permits */

struct permits {
    struct state *state;
    struct state_call call; /* without its charges */
    struct pending_refund *counted;
    int64_t count;
    int64_t used;
    int lock; /* see permit_lock.h; -1 if no counter is stored */
};

/* Only whole amounts have the same sum in a block as one by one. An amount of 0 only checks its counter, and
 * a refundable one belongs to its own call. */
static int64_t most_permits(const struct charge *charge, int64_t now)
{
    int64_t latest_date = now + DATABASE_TIMEOUT_MS + PERMITS_VALID_MS;
    bool period_ends = charge->calendar && latest_date / charge->window != now / charge->window;

    if (charge->ceiling || charge->has_lower_max || charge->refundable || charge->amount < 1 ||
        charge->amount != floor(charge->amount) || charge->window < SHORTEST_WINDOW_MS || period_ends)
        return 0;
    return (int64_t)MIN(charge->max / MAX_PER_PERMIT / charge->amount, MOST_PERMITS);
}

struct permits *permits_take(struct state *state, const struct state_call *call, int64_t now)
{
    CLEANUP(closep) int lock = -1;
    struct charge charges[STATE_MAX_CHARGES];
    struct state_call block = *call;
    struct counter_denial denial;
    struct error reported;
    int64_t count = MOST_PERMITS;

    for (size_t i = 0; i < call->charge_count; i++)
        count = MIN(count, most_permits(&call->charges[i], now));
    if (count < 2 || state->redis || permit_lock_take(state, call, &lock) < 0)
        return NULL;
    for (size_t i = 0; i < call->charge_count; i++) {
        charges[i] = call->charges[i];
        charges[i].amount *= (double)count;
        charges[i].max *= FULLEST_SHARE;
        charges[i].refundable = true;
    }
    block.charges = charges;
    block.lead_ms = PERMITS_VALID_MS;
    if (state_admit(state, &block, now, &denial, &reported) < 0)
        return NULL;

    struct permits *permits = memory_new(1, sizeof(*permits));

    *permits = (struct permits){state, *call, refunds_take(&state->refunds, call->session, call->number),
                                count, .lock = TAKE_FD(lock)};
    permits->call.charges = NULL;
    permits->call.charge_count = 0;
    return permits;
}

int64_t permits_left(const struct permits *permits)
{
    return permits->count - permits->used;
}

bool permits_use(struct permits *permits)
{
    if (!permits_left(permits))
        return false;
    permits->used++;
    return true;
}

void permits_return(struct permits *permits, int64_t now)
{
    if (!permits)
        return;
    for (struct pending_refund *one = permits->counted; one; one = one->next)
        one->charge.amount = one->charge.amount / (double)permits->count * (double)permits_left(permits);
    if (permits_left(permits))
        state_refund(permits->state, &permits->call, permits->counted, now);
    pending_refund_free(permits->counted);
    closep(&permits->lock);
    free(permits);
}
