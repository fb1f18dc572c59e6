/* Charges a call to its counters, and refunds it. A counter is in memory, in the database, or in Redis. */
#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "state/internal.h"
#include "state/permit_lock.h"
#include "state/redis_counters.h"

enum {
    PRUNE_INTERVAL_MS = 60000,
    CROWDED_PRUNE_INTERVAL_MS = 1000, /* while a user has no room for another counter */
};

/* One call on its way through the counters. */
struct call_counting {
    struct state *state;
    const struct state_call *call;
    int64_t now;
    char *owners[SCOPE_GLOBAL + 1];
    char *user;
    struct counters *loaded; /* copies of rows, good for one transaction */
    struct claim claims[STATE_MAX_CHARGES];
    int64_t times[STATE_MAX_CHARGES]; /* at which the granted claims lie in their windows */
    struct counter_denial denial;
    int outcome; /* as state_admit() returns it */
    struct redis_counters shared;
    bool redis_failed; /* nothing was counted */
    bool may_get_room; /* it does not fit, but another daemon may yet return permits */
    struct error *error;
};

/* Owners are stored, so their spelling is part of the schema. The name's length is included so that two
 * different pairs of name and grant never give the same owner. */
void state_name_owners(const struct state_call *call, char *owners[static SCOPE_GLOBAL + 1])
{
    owners[SCOPE_SESSION] = state_session_owner(call->session);
    owners[SCOPE_GRANT] =
        memory_format("grant %u %zu %s %s", call->uid, strlen(call->name), call->name, call->grant);
    owners[SCOPE_GLOBAL] = memory_format("global %u %s", call->uid, call->name);
}

static void counting_name_owners(struct call_counting *counting)
{
    state_name_owners(counting->call, counting->owners);
    counting->user = memory_format("user %u", counting->call->uid);
}

static void counting_release(struct call_counting *counting)
{
    for (size_t i = 0; i < ARRAY_SIZE(counting->owners); i++)
        free(counting->owners[i]);
    free(counting->user);
    counters_free(counting->loaded);
    redis_counters_release(&counting->shared);
}

/* A user chooses the server's name and the grant, so a counter of the ceiling belongs to the uid alone. */
static const char *counting_owner(const struct call_counting *counting, const struct charge *charge)
{
    return charge->ceiling && charge->scope != SCOPE_SESSION ? counting->user
                                                             : counting->owners[charge->scope];
}

static bool is_shared(const struct state *state, const struct charge *charge)
{
    return state->redis && charge->scope != SCOPE_SESSION;
}

static bool is_stored(const struct state *state, const struct charge *charge)
{
    return charge->scope == SCOPE_SESSION ? state->keeps_sessions : state->database && !state->redis;
}

#define COUNTER_KEY(counting, charge) \
    DATABASE_TEXT(counting_owner(counting, charge)), DATABASE_INTEGER((charge)->ceiling), \
        DATABASE_TEXT((charge)->counter), DATABASE_INTEGER((charge)->window)

static int read_window(sqlite3_stmt *row, void *window)
{
    const void *bytes = sqlite3_column_blob(row, 0);

    return window_decode(window, bytes, (size_t)sqlite3_column_bytes(row, 0));
}

static int counting_load(struct call_counting *counting, struct claim *claim)
{
    const struct charge *charge = claim->charge;

    claim->window = counters_window(counting->loaded, counting_owner(counting, charge), charge);
    return database_run(counting->state->database,
                        "SELECT entries FROM counter WHERE (owner, ceiling, name, span) = (?, ?, ?, ?)",
                        DATABASE_VALUES(COUNTER_KEY(counting, charge)), read_window, claim->window);
}

static int counting_save(struct call_counting *counting, const struct claim *claim)
{
    const struct charge *charge = claim->charge;
    CLEANUP(buffer_release) struct buffer entries = {0};

    if (!claim->window->count)
        return database_run(counting->state->database,
                            "DELETE FROM counter WHERE (owner, ceiling, name, span) = (?, ?, ?, ?)",
                            DATABASE_VALUES(COUNTER_KEY(counting, charge)), NULL, NULL);
    window_encode(claim->window, &entries);
    return database_run(
        counting->state->database,
        "INSERT INTO counter (owner, ceiling, name, span, uid, session, expires, entries)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT DO UPDATE SET expires = excluded.expires, entries = excluded.entries",
        DATABASE_VALUES(COUNTER_KEY(counting, charge), DATABASE_INTEGER(counting->call->uid),
                        DATABASE_TEXT(charge->scope == SCOPE_SESSION ? counting->call->session : NULL),
                        DATABASE_INTEGER(window_end(claim->window)),
                        DATABASE_BLOB(entries.data, entries.length)),
        NULL, NULL);
}

static int prune(struct state *state, int64_t now, int64_t interval)
{
    if (llabs(now - state->pruned) < interval)
        return 0;
    state->pruned = now;
    return database_run(state->database, "DELETE FROM counter WHERE expires <= ?",
                        DATABASE_VALUES(DATABASE_INTEGER(now)), NULL, NULL);
}

static int counting_has_room(struct call_counting *counting, int64_t needed, bool *has_room)
{
    int64_t stored = 0;
    int r = database_integer(counting->state->database, "SELECT count(*) FROM counter WHERE uid = ?",
                             DATABASE_VALUES(DATABASE_INTEGER(counting->call->uid)), &stored);

    *has_room = stored + needed <= STATE_MAX_COUNTERS;
    return r;
}

static int counting_make_room(struct call_counting *counting, bool *has_room)
{
    int64_t needed = 0;

    for (const struct claim *claim = counting->claims;
         claim < counting->claims + counting->call->charge_count; claim++)
        needed += claim->granted && is_stored(counting->state, claim->charge) && !claim->window->entries;
    *has_room = true;

    int r = needed ? counting_has_room(counting, needed, has_room) : 0;

    if (r < 0 || *has_room)
        return r;
    r = prune(counting->state, counting->now, CROWDED_PRUNE_INTERVAL_MS);
    return r < 0 ? r : counting_has_room(counting, needed, has_room);
}

/* A receipt records that a call was counted, so that the next daemon does not count it again. Each call needs
 * its own, because calls are pipelined: one that was denied may be repeated after a later one was counted. */
static int counting_add_receipt(struct call_counting *counting)
{
    struct database *database = counting->state->database;
    const struct database_value *values =
        DATABASE_VALUES(DATABASE_TEXT(counting->call->session), DATABASE_INTEGER(counting->call->number),
                        DATABASE_INTEGER(STATE_MAX_RECEIPTS));
    int r = database_run(database, "DELETE FROM receipt WHERE session = ?1 AND number <= ?2 - ?3", values,
                         NULL, NULL);

    if (r < 0)
        return r;
    return database_run(database, "INSERT OR IGNORE INTO receipt (session, number) VALUES (?, ?)",
                        DATABASE_VALUES(values[0], values[1]), NULL, NULL);
}

static void counting_take(struct call_counting *counting, size_t index)
{
    const struct claim *claim = &counting->claims[index];

    counting->times[index] =
        charge_take(claim->charge, claim->window, counting->now + counting->call->lead_ms);
}

static void counting_decide_at(void *context, int64_t now)
{
    struct call_counting *counting = context;

    counting->now = now;
    counting->outcome = claims_decide(counting->claims, counting->call->charge_count, counting->call->observe,
                                      now, &counting->denial);
    for (size_t i = 0; i < counting->call->charge_count; i++) {
        struct claim *claim = &counting->claims[i];

        if (!is_shared(counting->state, claim->charge))
            continue;
        if (claim->granted) {
            counting_take(counting, i);
            redis_counters_mark_counted(&counting->shared);
        }
        if (claim->granted || claim->redated)
            redis_counters_change(&counting->shared, claim->window, now);
    }
    if (counting->shared.count)
        counting->state->skew = now - clock_wall();
}

/* Counters in Redis are charged here. The others are charged only once that has succeeded. */
static void counting_decide(struct call_counting *counting)
{
    if (counting->shared.count)
        counting->redis_failed =
            redis_counters_transact(&counting->shared, counting_decide_at, counting, counting->error) < 0;
    else
        counting_decide_at(counting, counting->now);
}

static int counting_store(struct call_counting *counting)
{
    bool has_room = false;
    bool counted = false;
    int r = counting_make_room(counting, &has_room);

    if (!has_room) {
        counting->outcome = -EIO;
        return r;
    }
    for (size_t i = 0; r == 0 && i < counting->call->charge_count; i++) {
        const struct claim *claim = &counting->claims[i];

        if (!is_stored(counting->state, claim->charge))
            continue;
        if (claim->granted)
            counting_take(counting, i);
        if (claim->granted || claim->redated)
            r = counting_save(counting, claim);
        counted |= claim->granted;
    }
    return r == 0 && counted && counting->state->keeps_sessions ? counting_add_receipt(counting) : r;
}

static int counting_transact(void *context)
{
    struct call_counting *counting = context;
    struct state *state = counting->state;
    const struct state_call *call = counting->call;
    int64_t receipts = 0;

    counting->now += database_waited(state->database);
    counters_free(counting->loaded);
    counting->loaded = counters_new();

    int r = prune(state, counting->now, PRUNE_INTERVAL_MS);

    if (r == 0 && call->again)
        r = database_integer(state->database, "SELECT count(*) FROM receipt WHERE (session, number) = (?, ?)",
                             DATABASE_VALUES(DATABASE_TEXT(call->session), DATABASE_INTEGER(call->number)),
                             &receipts);
    for (size_t i = 0; r == 0 && !receipts && i < call->charge_count; i++) {
        if (is_stored(state, &call->charges[i]))
            r = counting_load(counting, &counting->claims[i]);
    }
    if (r < 0 || receipts)
        return r;
    counting_decide(counting);
    /* Asked within the transaction, so that no permits can come back between the decision and this. A call
     * waits for them only once. */
    counting->may_get_room = counting->outcome == -EDQUOT && !counting->may_get_room && !state->redis &&
                             !call->lead_ms &&
                             permit_lock_is_worth_waiting(state, call, counting->denial.charge);
    return counting->redis_failed || counting->may_get_room ? 0 : counting_store(counting);
}

static int counting_use_database(struct call_counting *counting)
{
    struct database *database = counting->state->database;
    int r = database_transact(database, counting_transact, counting, counting->error);
    int64_t before = clock_monotonic();

    if (r < 0 || !counting->may_get_room)
        return r;
    permit_lock_await(counting->state, counting->call, counting->denial.charge);
    counting->now += clock_monotonic() - before;
    return database_transact(database, counting_transact, counting, counting->error);
}

int state_admit(struct state *state, const struct state_call *call, int64_t now,
                struct counter_denial *denial, struct error *error)
{
    CLEANUP(counting_release)
    struct call_counting counting = {
        .state = state, .call = call, .now = now + state->skew, .shared.redis = state->redis, .error = error};
    bool needs_database = false;

    assert(call->charge_count <= STATE_MAX_CHARGES);
    counting_name_owners(&counting);
    counters_sweep(state->memory, counting.now);
    for (size_t i = 0; i < call->charge_count; i++) {
        const struct charge *charge = &call->charges[i];

        counting.claims[i].charge = charge;
        if (is_stored(state, charge))
            needs_database = true;
        else if (is_shared(state, charge))
            counting.claims[i].window =
                redis_counters_add(&counting.shared, counting_owner(&counting, charge), charge);
        else
            counting.claims[i].window =
                counters_window(state->memory, counting_owner(&counting, charge), charge);
    }
    if (counting.shared.count && state->keeps_sessions)
        redis_counters_add_receipt(&counting.shared, call->session, call->number);
    if (!needs_database)
        counting_decide(&counting);
    else if (counting_use_database(&counting) < 0)
        return -EIO;
    if (counting.redis_failed)
        return -EIO;
    if (counting.outcome == -EIO)
        return error_set(error, -EIO, "uid %u has %d counters in use, which is all that one user may have",
                         call->uid, STATE_MAX_COUNTERS);
    for (size_t i = 0; i < call->charge_count; i++) {
        if (counting.claims[i].granted && !is_stored(state, &call->charges[i]) &&
            !is_shared(state, &call->charges[i]))
            counting_take(&counting, i);
        if (counting.claims[i].granted && call->charges[i].refundable)
            refunds_add(&state->refunds, call->session, call->number, &call->charges[i], counting.times[i]);
    }
    log_debug("call %s-%" PRId64 ": %zu charges, which %s", call->session, call->number, call->charge_count,
              counting.outcome ? "do not fit" : "fit");
    *denial = counting.denial;
    return counting.outcome;
}

struct refund {
    struct call_counting *counting;
    const struct pending_refund *pending;
};

static int refund_transact(void *context)
{
    const struct refund *refund = context;
    struct call_counting *counting = refund->counting;
    struct claim claim = {.charge = &refund->pending->charge};

    counters_free(counting->loaded);
    counting->loaded = counters_new();

    int r = counting_load(counting, &claim);

    if (r < 0)
        return r;
    window_refund(claim.window, claim.charge->amount, refund->pending->time, counting->now);
    return counting_save(counting, &claim);
}

static void refund_at(void *context, int64_t now)
{
    const struct refund *refund = context;
    struct redis_counters *shared = &refund->counting->shared;

    window_refund(shared->windows, refund->pending->charge.amount, refund->pending->time, now);
    redis_counters_change(shared, shared->windows, now);
}

static void refund_shared(struct call_counting *counting, const struct pending_refund *pending)
{
    struct error reported;

    redis_counters_release(&counting->shared);
    counting->shared = (struct redis_counters){.redis = counting->state->redis};
    redis_counters_add(&counting->shared, counting_owner(counting, &pending->charge), &pending->charge);
    (void)redis_counters_transact(&counting->shared, refund_at, &(struct refund){counting, pending},
                                  &reported);
}

void state_refund(struct state *state, const struct state_call *call, const struct pending_refund *list,
                  int64_t now)
{
    CLEANUP(counting_release)
    struct call_counting counting = {.state = state, .call = call, .now = now + state->skew};
    struct error reported;

    counting_name_owners(&counting);
    for (const struct pending_refund *pending = list; pending; pending = pending->next) {
        const struct charge *charge = &pending->charge;

        if (is_shared(state, charge))
            refund_shared(&counting, pending);
        else if (is_stored(state, charge))
            (void)database_transact(state->database, refund_transact, &(struct refund){&counting, pending},
                                    &reported);
        else
            window_refund(counters_window(state->memory, counting_owner(&counting, charge), charge),
                          charge->amount, pending->time, counting.now);
    }
}

void state_settle(struct state *state, const struct state_call *call, bool refund, int64_t now)
{
    CLEANUP(pending_refund_freep)
    struct pending_refund *taken = refunds_take(&state->refunds, call->session, call->number);

    if (taken && refund)
        state_refund(state, call, taken, now);
}
