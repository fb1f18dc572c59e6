#include "policy/counter.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "policy/units.h"
#include "policy/window.h"
#include "util/table.h"
#include "util/text.h"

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
    int64_t latest; /* the windows' time, which stands still while the caller's clock is behind it */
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

cJSON *charge_to_json(const struct charge *charge)
{
    cJSON *object = cJSON_CreateObject();

    if (!cJSON_AddStringToObject(object, "counter", charge->counter) ||
        !cJSON_AddStringToObject(object, "scope", scope_name(charge->scope)) ||
        !cJSON_AddNumberToObject(object, "window", (double)charge->window) ||
        !cJSON_AddNumberToObject(object, "max", charge->max) ||
        !cJSON_AddNumberToObject(object, "amount", charge->amount))
        memory_exhausted();
    return object;
}

int charge_from_json(const cJSON *object, struct charge *charge, struct error *error)
{
    const char *scope = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, "scope"));
    double window = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(object, "window"));
    struct charge read = {
        .counter = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, "counter")),
        .max = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(object, "max")),
        .amount = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(object, "amount")),
    };

    if (!read.counter || strlen(read.counter) > COUNTER_MAX_NAME)
        return error_set(error, -EINVAL, "a charge needs a \"counter\" of at most %d bytes",
                         COUNTER_MAX_NAME);
    if (scope_parse(scope, &read.scope) < 0)
        return error_set(error, -EINVAL, "a charge needs a \"scope\" of session, grant or global");
    if (!(window >= 1 && window <= (double)UNITS_MAX_DURATION))
        return error_set(error, -EINVAL, "a charge needs a \"window\" from a millisecond to ten years");
    if (!isfinite(read.max) || !isfinite(read.amount) || read.max < 0 || read.amount < 0)
        return error_set(error, -EINVAL, "a charge needs a \"max\" and an \"amount\" of 0 or more");
    read.window = (int64_t)ceil(window);
    *charge = read;
    return 0;
}

static void counter_free(void *value)
{
    struct counter *counter = value;

    window_release(&counter->window);
    free(counter);
}

struct counters *counters_new(void)
{
    struct counters *counters = memory_new(1, sizeof(*counters));

    counters->latest = INT64_MIN;
    return counters;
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

/* Leaves the counter's identity in counters->key, whether or not it exists. */
static struct counter *counters_find(struct counters *counters, const char *owner,
                                     const struct charge *charge)
{
    buffer_resize(&counters->key, 0);
    buffer_add(&counters->key, &charge->window, sizeof(charge->window));
    buffer_add(&counters->key, owner, strlen(owner) + 1);
    buffer_add_text(&counters->key, charge->counter);
    return table_get(&counters->table, counters->key.data, counters->key.length);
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
static void counters_sweep(struct counters *counters)
{
    if (counters->until_sweep-- > 0)
        return;
    table_filter(&counters->table, keep_if_busy, &counters->latest);
    counters->until_sweep = MAX(counters->table.count, MIN_SWEEP_INTERVAL);
}

/* The time from which a charge fits: INT64_MIN if it already does, INT64_MAX if it never will. */
static int64_t counters_opening(struct counters *counters, const char *owner, const struct charge *charge)
{
    if (charge->amount > charge->max)
        return INT64_MAX;

    struct counter *counter = counters_find(counters, owner, charge);

    if (!counter)
        return INT64_MIN;
    window_expire(&counter->window, counters->latest);
    return window_opening(&counter->window, charge->amount, charge->max);
}

static void counters_take(struct counters *counters, const char *owner, const struct charge *charge)
{
    struct counter *counter = counters_find(counters, owner, charge);

    if (!counter) {
        size_t size = strlen(owner) + 1;

        counter = memory_new(1, sizeof(*counter) + size);
        counter->window.span = charge->window;
        memcpy(counter->owner, owner, size);
        table_put(&counters->table, counters->key.data, counters->key.length, counter);
    }
    window_add(&counter->window, charge->amount, counters->latest);
}

/* A call that names one counter twice counts once, by the first of its largest amounts. */
static bool charge_is_covered(const struct counter_owners *owners, const struct charge *charges, size_t count,
                              const struct charge *charge)
{
    for (const struct charge *other = charges; other < charges + count; other++)
        if ((other->amount > charge->amount || (other->amount == charge->amount && other < charge)) &&
            other->window == charge->window && text_equal(other->counter, charge->counter) &&
            text_equal(owners->owner[other->scope], owners->owner[charge->scope]))
            return true;
    return false;
}

int counters_admit(struct counters *counters, const struct counter_owners *owners,
                   const struct charge *charges, size_t count, int64_t now, struct counter_denial *denial)
{
    int64_t opening = INT64_MIN;
    size_t first_full = count;

    counters->latest = MAX(counters->latest, now);
    counters_sweep(counters);
    for (size_t i = 0; i < count; i++) {
        int64_t own = counters_opening(counters, owners->owner[charges[i].scope], &charges[i]);

        if (own != INT64_MIN)
            first_full = MIN(first_full, i);
        opening = MAX(opening, own);
    }
    if (first_full < count) {
        *denial = (struct counter_denial){first_full, opening == INT64_MAX ? -1 : opening - now};
        return -EDQUOT;
    }
    for (size_t i = 0; i < count; i++)
        if (charges[i].amount > 0 && !charge_is_covered(owners, charges, count, &charges[i]))
            counters_take(counters, owners->owner[charges[i].scope], &charges[i]);
    return 0;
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
