/* Counts a call, and gives its amounts back. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "state/internal.h"
#include "state/redis_counters.h"

enum {
    PRUNE_INTERVAL = 60000,
    CROWDED_PRUNE_INTERVAL = 1000, /* while a user has no room for another counter */
};

/* One call on its way through the counters. */
struct tally {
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
    struct redis_counters share;
    bool unshared; /* the replicas' store failed */
    struct error *error;
};

/* Owners are stored, so their spelling is part of the schema. With the name's length, no name and grant can
 * pose as another pair. */
void state_name_owners(const struct state_call *call, char *owners[static SCOPE_GLOBAL + 1])
{
    owners[SCOPE_SESSION] = state_session_owner(call->session);
    owners[SCOPE_GRANT] =
        memory_format("grant %u %zu %s %s", call->uid, strlen(call->name), call->name, call->grant);
    owners[SCOPE_GLOBAL] = memory_format("global %u %s", call->uid, call->name);
}

static void tally_name_owners(struct tally *tally)
{
    state_name_owners(tally->call, tally->owners);
    tally->user = memory_format("user %u", tally->call->uid);
}

static void tally_release(struct tally *tally)
{
    for (size_t i = 0; i < ARRAY_SIZE(tally->owners); i++)
        free(tally->owners[i]);
    free(tally->user);
    counters_free(tally->loaded);
    redis_counters_release(&tally->share);
}

/* A user chooses the name and the grant, so the ceiling heeds neither. */
static const char *tally_owner(const struct tally *tally, const struct charge *charge)
{
    return charge->ceiling && charge->scope != SCOPE_SESSION ? tally->user : tally->owners[charge->scope];
}

static bool is_shared(const struct state *state, const struct charge *charge)
{
    return state->remote && charge->scope != SCOPE_SESSION;
}

static bool is_stored(const struct state *state, const struct charge *charge)
{
    return charge->scope == SCOPE_SESSION ? state->keeps_sessions : state->database && !state->remote;
}

#define COUNTER_KEY(tally, charge) \
    DATABASE_TEXT(tally_owner(tally, charge)), DATABASE_INTEGER((charge)->ceiling), \
        DATABASE_TEXT((charge)->counter), DATABASE_INTEGER((charge)->window)

static int read_window(sqlite3_stmt *row, void *window)
{
    const void *bytes = sqlite3_column_blob(row, 0);

    return window_decode(window, bytes, (size_t)sqlite3_column_bytes(row, 0));
}

static int tally_load(struct tally *tally, struct claim *claim)
{
    const struct charge *charge = claim->charge;

    claim->window = counters_window(tally->loaded, tally_owner(tally, charge), charge);
    return database_run(tally->state->database,
                        "SELECT entries FROM counter WHERE (owner, ceiling, name, span) = (?, ?, ?, ?)",
                        DATABASE_VALUES(COUNTER_KEY(tally, charge)), read_window, claim->window);
}

static int tally_save(struct tally *tally, const struct claim *claim)
{
    const struct charge *charge = claim->charge;
    CLEANUP(buffer_release) struct buffer entries = {0};

    if (!claim->window->count)
        return database_run(tally->state->database,
                            "DELETE FROM counter WHERE (owner, ceiling, name, span) = (?, ?, ?, ?)",
                            DATABASE_VALUES(COUNTER_KEY(tally, charge)), NULL, NULL);
    window_encode(claim->window, &entries);
    return database_run(
        tally->state->database,
        "INSERT INTO counter (owner, ceiling, name, span, uid, session, expires, entries)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT DO UPDATE SET expires = excluded.expires, entries = excluded.entries",
        DATABASE_VALUES(COUNTER_KEY(tally, charge), DATABASE_INTEGER(tally->call->uid),
                        DATABASE_TEXT(charge->scope == SCOPE_SESSION ? tally->call->session : NULL),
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

static int tally_has_room(struct tally *tally, int64_t needed, bool *has_room)
{
    int64_t stored = 0;
    int r = database_integer(tally->state->database, "SELECT count(*) FROM counter WHERE uid = ?",
                             DATABASE_VALUES(DATABASE_INTEGER(tally->call->uid)), &stored);

    *has_room = stored + needed <= STATE_MAX_COUNTERS;
    return r;
}

static int tally_make_room(struct tally *tally, bool *has_room)
{
    int64_t needed = 0;

    for (const struct claim *claim = tally->claims; claim < tally->claims + tally->call->charge_count;
         claim++)
        needed += claim->granted && is_stored(tally->state, claim->charge) && !claim->window->entries;
    *has_room = true;

    int r = needed ? tally_has_room(tally, needed, has_room) : 0;

    if (r < 0 || *has_room)
        return r;
    r = prune(tally->state, tally->now, CROWDED_PRUNE_INTERVAL);
    return r < 0 ? r : tally_has_room(tally, needed, has_room);
}

/* Calls are pipelined, and one that was denied may come again after a later one was counted. So each has a
 * receipt of its own. */
static int tally_add_receipt(struct tally *tally)
{
    struct database *database = tally->state->database;
    const struct database_value *values =
        DATABASE_VALUES(DATABASE_TEXT(tally->call->session), DATABASE_INTEGER(tally->call->number),
                        DATABASE_INTEGER(STATE_MAX_RECEIPTS));
    int r = database_run(database, "DELETE FROM receipt WHERE session = ?1 AND number <= ?2 - ?3", values,
                         NULL, NULL);

    if (r < 0)
        return r;
    return database_run(database, "INSERT OR IGNORE INTO receipt (session, number) VALUES (?, ?)",
                        DATABASE_VALUES(values[0], values[1]), NULL, NULL);
}

static void tally_decide_at(void *context, int64_t now)
{
    struct tally *tally = context;

    tally->now = now;
    tally->outcome =
        claims_decide(tally->claims, tally->call->charge_count, tally->call->observe, now, &tally->denial);
    for (size_t i = 0; i < tally->call->charge_count; i++) {
        struct claim *claim = &tally->claims[i];

        if (!is_shared(tally->state, claim->charge))
            continue;
        if (claim->granted) {
            tally->times[i] = charge_take(claim->charge, claim->window, now);
            redis_counters_mark_counted(&tally->share);
        }
        if (claim->granted || claim->redated)
            redis_counters_change(&tally->share, claim->window, now);
    }
    if (tally->share.count)
        tally->state->skew = now - clock_wall();
}

/* Shared counters are taken here, and the others only once that has succeeded. */
static void tally_decide(struct tally *tally)
{
    if (tally->share.count)
        tally->unshared = redis_counters_transact(&tally->share, tally_decide_at, tally, tally->error) < 0;
    else
        tally_decide_at(tally, tally->now);
}

static int tally_store(struct tally *tally)
{
    bool has_room = false;
    bool counted = false;
    int r = tally_make_room(tally, &has_room);

    if (!has_room) {
        tally->outcome = -EIO;
        return r;
    }
    for (size_t i = 0; r == 0 && i < tally->call->charge_count; i++) {
        const struct claim *claim = &tally->claims[i];

        if (!is_stored(tally->state, claim->charge))
            continue;
        if (claim->granted)
            tally->times[i] = charge_take(claim->charge, claim->window, tally->now);
        if (claim->granted || claim->redated)
            r = tally_save(tally, claim);
        counted |= claim->granted;
    }
    return r == 0 && counted && tally->state->keeps_sessions ? tally_add_receipt(tally) : r;
}

static int tally_transact(void *context)
{
    struct tally *tally = context;
    struct state *state = tally->state;
    const struct state_call *call = tally->call;
    int64_t receipts = 0;

    tally->now += database_waited(state->database);
    counters_free(tally->loaded);
    tally->loaded = counters_new();

    int r = prune(state, tally->now, PRUNE_INTERVAL);

    if (r == 0 && call->again)
        r = database_integer(state->database, "SELECT count(*) FROM receipt WHERE (session, number) = (?, ?)",
                             DATABASE_VALUES(DATABASE_TEXT(call->session), DATABASE_INTEGER(call->number)),
                             &receipts);
    for (size_t i = 0; r == 0 && !receipts && i < call->charge_count; i++) {
        if (is_stored(state, &call->charges[i]))
            r = tally_load(tally, &tally->claims[i]);
    }
    if (r < 0 || receipts)
        return r;
    tally_decide(tally);
    return tally->unshared ? 0 : tally_store(tally);
}

int state_admit(struct state *state, const struct state_call *call, int64_t now,
                struct counter_denial *denial, struct error *error)
{
    CLEANUP(tally_release)
    struct tally tally = {.state = state,
                          .call = call,
                          .now = now + state->skew,
                          .share.remote = state->remote,
                          .error = error};
    bool needs_database = false;

    tally_name_owners(&tally);
    counters_sweep(state->memory, tally.now);
    for (size_t i = 0; i < call->charge_count; i++) {
        const struct charge *charge = &call->charges[i];

        tally.claims[i].charge = charge;
        if (is_stored(state, charge))
            needs_database = true;
        else if (is_shared(state, charge))
            tally.claims[i].window = redis_counters_add(&tally.share, tally_owner(&tally, charge), charge);
        else
            tally.claims[i].window = counters_window(state->memory, tally_owner(&tally, charge), charge);
    }
    if (tally.share.count && state->keeps_sessions)
        redis_counters_add_receipt(&tally.share, call->session, call->number);
    if (!needs_database)
        tally_decide(&tally);
    else if (database_transact(state->database, tally_transact, &tally, error) < 0)
        return -EIO;
    if (tally.unshared)
        return -EIO;
    if (tally.outcome == -EIO)
        return error_set(error, -EIO, "uid %u has %d counters in use, which is all that one user may have",
                         call->uid, STATE_MAX_COUNTERS);
    for (size_t i = 0; i < call->charge_count; i++) {
        if (tally.claims[i].granted && !is_stored(state, &call->charges[i]) &&
            !is_shared(state, &call->charges[i]))
            tally.times[i] = charge_take(&call->charges[i], tally.claims[i].window, tally.now);
        if (tally.claims[i].granted && call->charges[i].refundable)
            refunds_add(&state->refunds, call->session, call->number, &call->charges[i], tally.times[i]);
    }
    *denial = tally.denial;
    return tally.outcome;
}

struct refund {
    struct tally *tally;
    const struct pending_refund *pending;
};

static int refund_transact(void *context)
{
    const struct refund *refund = context;
    struct tally *tally = refund->tally;
    struct claim claim = {.charge = &refund->pending->charge};

    counters_free(tally->loaded);
    tally->loaded = counters_new();

    int r = tally_load(tally, &claim);

    if (r < 0)
        return r;
    window_refund(claim.window, claim.charge->amount, refund->pending->time, tally->now);
    return tally_save(tally, &claim);
}

static void refund_at(void *context, int64_t now)
{
    const struct refund *refund = context;
    struct redis_counters *share = &refund->tally->share;

    window_refund(share->windows, refund->pending->charge.amount, refund->pending->time, now);
    redis_counters_change(share, share->windows, now);
}

static void refund_shared(struct tally *tally, const struct pending_refund *pending)
{
    struct error reported;

    redis_counters_release(&tally->share);
    tally->share = (struct redis_counters){.remote = tally->state->remote};
    redis_counters_add(&tally->share, tally_owner(tally, &pending->charge), &pending->charge);
    (void)redis_counters_transact(&tally->share, refund_at, &(struct refund){tally, pending}, &reported);
}

void state_settle(struct state *state, const struct state_call *call, bool refund, int64_t now)
{
    CLEANUP(pending_refund_freep)
    struct pending_refund *taken = refunds_take(&state->refunds, call->session, call->number);

    if (!taken || !refund)
        return;

    CLEANUP(tally_release) struct tally tally = {.state = state, .call = call, .now = now + state->skew};
    struct error reported;

    tally_name_owners(&tally);
    for (const struct pending_refund *pending = taken; pending; pending = pending->next) {
        const struct charge *charge = &pending->charge;

        if (is_shared(state, charge))
            refund_shared(&tally, pending);
        else if (is_stored(state, charge))
            (void)database_transact(state->database, refund_transact, &(struct refund){&tally, pending},
                                    &reported);
        else
            window_refund(counters_window(state->memory, tally_owner(&tally, charge), charge), charge->amount,
                          pending->time, tally.now);
    }
}
