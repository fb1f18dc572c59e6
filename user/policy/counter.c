#include "policy/counter.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "base/table.h"
#include "base/text.h"

enum {
    MIN_SWEEP_INTERVAL = 64, /* calls */
};

struct counter {
    struct window window;
    char owner[];
};

struct counters {
    struct table table;
    struct buffer key;
    size_t until_sweep;
};

static const char *const scope_names[] = {
    [SCOPE_SESSION] = "session", [SCOPE_GRANT] = "grant", [SCOPE_GLOBAL] = "global"};

const char *scope_name(enum scope scope)
{
    return scope_names[scope];
}

int scope_parse(const char *text, enum scope *scope)
{
    for (enum scope i = 0; text && i < ARRAY_SIZE(scope_names); i++) {
        if (text_equal(text, scope_names[i])) {
            *scope = i;
            return 0;
        }
    }
    return -EINVAL;
}

bool charge_equal(const struct charge *a, const struct charge *b)
{
    return text_equal(a->counter, b->counter) && a->scope == b->scope && a->window == b->window &&
           a->max == b->max && a->amount == b->amount && a->ceiling == b->ceiling &&
           a->calendar == b->calendar && a->below == b->below && a->refundable == b->refundable &&
           a->has_lower_max == b->has_lower_max;
}

/* An amount that is dated to the start of its period slides out at the period's end. */
static int64_t charge_date(const struct charge *charge, int64_t now)
{
    return charge->calendar ? now - now % charge->window : now;
}

int64_t charge_take(const struct charge *charge, struct window *window, int64_t now)
{
    window_add(window, charge->amount, charge_date(charge, now));
    return window_end(window) - window->span;
}

static void counter_free(void *value)
{
    struct counter *counter = value;

    window_release(&counter->window);
    free(counter);
}

struct counters *counters_new(void)
{
    return memory_new(1, sizeof(struct counters));
}

void counters_free(struct counters *counters)
{
    if (!counters)
        return;
    table_release(&counters->table, counter_free);
    buffer_release(&counters->key);
    free(counters);
}

size_t counters_count(const struct counters *counters)
{
    return counters->table.count;
}

struct window *counters_window(struct counters *counters, const char *owner, const struct charge *charge)
{
    size_t size = strlen(owner) + 1;

    buffer_resize(&counters->key, 0);
    buffer_add(&counters->key, &charge->window, sizeof(charge->window));
    buffer_add(&counters->key, &charge->ceiling, sizeof(charge->ceiling));
    buffer_add(&counters->key, owner, size);
    buffer_add_text(&counters->key, charge->counter);

    struct counter *counter = table_get(&counters->table, counters->key.data, counters->key.length);

    if (!counter) {
        counter = memory_new(1, sizeof(*counter) + size);
        counter->window.span = charge->window;
        memcpy(counter->owner, owner, size);
        table_put(&counters->table, counters->key.data, counters->key.length, counter);
    }
    return &counter->window;
}

static bool keep_if_busy(void *value, void *now)
{
    struct counter *counter = value;

    window_expire(&counter->window, *(const int64_t *)now);
    if (counter->window.count)
        return true;
    counter_free(counter);
    return false;
}

/* Sweeps are as many calls apart as there are counters, so each call pays a constant share. */
void counters_sweep(struct counters *counters, int64_t now)
{
    if (counters->until_sweep-- > 0)
        return;
    table_filter(&counters->table, keep_if_busy, &now);
    counters->until_sweep = MAX(counters->table.count, MIN_SWEEP_INTERVAL);
}

/* The time from which a claim fits: INT64_MIN if it already does, INT64_MAX if it never will. */
static int64_t claim_opening(const struct claim *claim, int64_t now)
{
    double max = claim->charge->below ? nextafter(claim->charge->max, -INFINITY) : claim->charge->max;

    if (claim->charge->amount > max)
        return INT64_MAX;
    window_expire(claim->window, now);
    return window_opening(claim->window, claim->charge->amount, max);
}

/* A call that names one counter twice counts once, by the first of its largest amounts. */
static bool claim_is_covered(const struct claim *claims, size_t count, const struct claim *claim)
{
    double amount = claim->charge->amount;

    for (const struct claim *other = claims; other < claims + count; other++)
        if (other->window == claim->window &&
            (other->charge->amount > amount || (other->charge->amount == amount && other < claim)))
            return true;
    return false;
}

static bool claims_fit(const struct claim *claims, size_t count, bool only_ceiling, int64_t now,
                       struct counter_denial *denial)
{
    int64_t opening = INT64_MIN;
    size_t first_full = count;

    for (size_t i = 0; i < count; i++) {
        int64_t own = only_ceiling && !claims[i].charge->ceiling ? INT64_MIN : claim_opening(&claims[i], now);

        if (own != INT64_MIN)
            first_full = MIN(first_full, i);
        opening = MAX(opening, own);
    }
    if (first_full < count)
        *denial = (struct counter_denial){first_full, opening == INT64_MAX ? -1 : opening - now};
    return first_full == count;
}

/* What was counted while the clock was far ahead counts as of now, so it is held for one more window and not
 * until the clock gets there. */
static void claims_redate(struct claim *claims, size_t count, int64_t now)
{
    for (struct claim *claim = claims; claim < claims + count; claim++) {
        claim->redated = window_is_ahead(claim->window, now);
        if (claim->redated)
            window_redate(claim->window, charge_date(claim->charge, now));
    }
}

int claims_decide(struct claim *claims, size_t count, bool observe, int64_t now,
                  struct counter_denial *denial)
{
    claims_redate(claims, count, now);

    bool all_fit = claims_fit(claims, count, false, now, denial);
    bool runs = all_fit || (observe && claims_fit(claims, count, true, now, denial));

    for (struct claim *claim = claims; claim < claims + count; claim++)
        claim->granted = (claim->charge->ceiling ? runs : all_fit) && claim->charge->amount > 0 &&
                         !claim_is_covered(claims, count, claim);
    return all_fit ? 0 : -EDQUOT;
}

int counters_admit(struct counters *counters, const struct counter_owners *owners,
                   const struct charge *charges, size_t count, int64_t now, struct counter_denial *denial)
{
    CLEANUP(freep) struct claim *claims = memory_new(count + 1, sizeof(*claims));

    counters_sweep(counters, now);
    for (size_t i = 0; i < count; i++) {
        claims[i].charge = &charges[i];
        claims[i].window = counters_window(counters, owners->owner[charges[i].scope], &charges[i]);
    }

    int r = claims_decide(claims, count, false, now, denial);

    for (size_t i = 0; i < count; i++)
        if (claims[i].granted)
            (void)charge_take(&charges[i], claims[i].window, now);
    return r;
}

static bool keep_unless_owned(void *value, void *owner)
{
    struct counter *counter = value;

    if (!text_equal(counter->owner, owner))
        return true;
    counter_free(counter);
    return false;
}

void counters_forget(struct counters *counters, const char *owner)
{
    table_filter(&counters->table, keep_unless_owned, (void *)owner);
}
