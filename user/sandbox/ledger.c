/* The ledger in SQLite. transaction.h says what the numbered parameters are. */
#include "sandbox/ledger.h"

#include <errno.h>
#include <string.h>

#include "base/buffer.h"
#include "sandbox/owner.h"
#include "sandbox/transaction.h"

#define OF_KIND " (uid, kind, ceiling) = (?1, ?6, ?7) "
#define THE_SANDBOX OF_KIND "AND (name, id) = (?2, ?9) "
#define THE_SLOTS " (uid, session, number) = (?1, ?4, ?8) AND id IS NULL "
#define OF_OPERATOR " (?1 = 0 OR uid = ?1) "
/* While the session that created a sandbox lives, no other session destroys it, because a server may know
 * only its own sandboxes. */
#define TO_DESTROY \
    OF_KIND "AND (name, grant_name) = (?2, ?3) AND coalesce(holder, ?5) = ?5 AND taker IS NULL" \
            " AND (NOT ?11 OR reason = 'kill') "

struct ledger *ledger_new(struct database *database)
{
    struct ledger *ledger = memory_new(1, sizeof(*ledger));

    *ledger = (struct ledger){database, .in_memory = !database};
    return ledger;
}

void ledger_use_redis(struct ledger *ledger, struct redis *redis)
{
    *ledger = (struct ledger){.in_memory = true, .redis = redis};
}

bool ledger_has_unstored(const struct ledger *ledger)
{
    return ledger->copy.database;
}

bool ledger_has_unstored_sandbox(const struct ledger *ledger)
{
    return ledger_copy_has_new_sandbox(&ledger->copy);
}

bool ledger_is_unread(const struct ledger *ledger)
{
    return ledger->copy.database && !ledger->copy.stored;
}

static int do_nothing(struct transaction *transaction)
{
    (void)transaction;
    return 0;
}

int ledger_flush(struct ledger *ledger, struct error *error)
{
    if (!ledger_has_unstored(ledger))
        return 0;
    return transaction_perform(ledger, &(struct transaction){do_nothing, .need = TRANSACTION_NEEDS_STORE},
                               error);
}

void ledger_close(struct ledger *ledger)
{
    struct error reported;

    (void)ledger_flush(ledger, &reported);
    ledger_copy_release(&ledger->copy);
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    ledger_close(ledger);
    if (ledger->in_memory)
        database_free(ledger->database);
    free(ledger);
}

static int end_own(struct transaction *transaction)
{
    return transaction_run(transaction,
                           "UPDATE sandbox SET reason = 'session_end', retry = 0"
                           " WHERE holder = ?5 AND ends AND reason IS NULL",
                           NULL);
}

static int leave(struct transaction *transaction)
{
    return end_own(transaction)
               ?: transaction_run(transaction, "DELETE FROM sandbox WHERE holder = ?5 AND id IS NULL", NULL)
               ?: transaction_run(transaction, "UPDATE sandbox SET holder = NULL WHERE holder = ?5", NULL)
               ?: transaction_run(transaction, "UPDATE sandbox SET taker = NULL WHERE taker = ?5", NULL)
               ?: transaction_run(transaction, "DELETE FROM holder WHERE name = ?5", NULL);
}

int ledger_leave(struct ledger *ledger, const char *owner_name, struct error *error)
{
    return transaction_perform(ledger, &(struct transaction){leave, .subject.client.owner_name = owner_name},
                               error);
}

static int list_overdue(struct transaction *transaction)
{
    return transaction_run(transaction,
                           "SELECT " ENTRY_COLUMNS
                           " FROM sandbox WHERE (uid, grant_name, session) = (?1, ?3, ?4)"
                           " AND holder IS NULL AND reason IS NOT NULL GROUP BY id",
                           NULL);
}

int ledger_list_overdue(struct ledger *ledger, const struct ledger_client *client,
                        struct ledger_visitor visitor, struct error *error)
{
    struct transaction transaction = {
        list_overdue, {.client = *client}, .visitor = visitor, .need = TRANSACTION_ROUTINE};

    return transaction_perform(ledger, &transaction, error);
}

/* Times that were stored while the clock was far ahead must not delay anything until the clock gets there. A
 * sandbox that seems to have been created in the future gets its whole ttl from now. That new end is kept in
 * `retry` and not in `expires`, so that it can be dropped again if it is the present clock that is wrong. */
static int correct_future_times(struct transaction *transaction)
{
    static const char correct_ttls[] =
        "UPDATE sandbox SET retry = iif(created > ?10 + ?11, ?10 + expires - created, 0)"
        " WHERE reason IS NULL AND expires"
        " AND iif(created > ?10 + ?11, retry NOT BETWEEN 1 AND ?10 + ?11 + expires - created, retry)";
    static const char correct_retries[] = "UPDATE sandbox SET retry = iif(taker IS NULL, 0, ?10 + ?13)"
                                          " WHERE reason IS NOT NULL AND retry > ?10 + ?11 + ?12";
    const struct database_value *values =
        DATABASE_VALUES(DATABASE_INTEGER(LEDGER_CLOCK_TOLERANCE_MS),
                        DATABASE_INTEGER(LEDGER_SLOWEST_RETRY_MS), DATABASE_INTEGER(LEDGER_ORDER_TIMEOUT_MS));
    int r = transaction_run(transaction, correct_ttls, values);

    r = r ?: transaction_run(transaction, correct_retries, values);
    if (r != 0)
        return r;
    return transaction_run(transaction, "UPDATE holder SET seen = ?10 WHERE seen > ?10 + ?11",
                           DATABASE_VALUES(DATABASE_INTEGER(LEDGER_OWNER_RENEWAL_MS)));
}

static int add_if_dead(sqlite3_stmt *row, void *dead)
{
    const char *name = (const char *)sqlite3_column_text(row, 0);

    if (name && !ledger_owner_is_live(name, sqlite3_column_int64(row, 1)))
        buffer_add(dead, name, strlen(name) + 1);
    return 0;
}

/* Brings the ledger up to date: handles sessions that have died, and ttls and orders that have run out. */
static int catch_up(struct transaction *transaction)
{
    static const char end_ttls[] =
        "UPDATE sandbox SET reason = 'ttl', retry = 0"
        " WHERE reason IS NULL AND (expires BETWEEN 1 AND ?10 OR retry BETWEEN 1 AND ?10)";
    static const char end_orders[] =
        "UPDATE sandbox SET taker = NULL WHERE taker IS NOT NULL AND retry <= ?10";
    CLEANUP(buffer_release) struct buffer dead = {0};
    int r = correct_future_times(transaction)
                ?: database_run(transaction->database, "SELECT name, min(abs(? - seen), ?) FROM holder",
                                DATABASE_VALUES(DATABASE_INTEGER(transaction->now),
                                                DATABASE_INTEGER(transaction->uptime)),
                                add_if_dead, &dead);

    for (size_t at = 0; r == 0 && at < dead.length; at += strlen(dead.data + at) + 1)
        r = leave(&(struct transaction){.database = transaction->database,
                                        .subject.client.owner_name = dead.data + at});
    r = r ?: transaction_run(transaction, end_ttls, NULL);
    return r ?: transaction_run(transaction, end_orders, NULL);
}

static int renew(struct transaction *transaction)
{
    return transaction_run(transaction,
                           "INSERT INTO holder (name, seen) VALUES (?5, ?10)"
                           " ON CONFLICT DO UPDATE SET seen = ?10 WHERE abs(?10 - seen) > ?11",
                           DATABASE_VALUES(DATABASE_INTEGER(LEDGER_OWNER_RENEWAL_MS)));
}

static int release(struct transaction *transaction)
{
    return transaction_run(transaction, "DELETE FROM sandbox WHERE" THE_SLOTS, NULL);
}

int ledger_release(struct ledger *ledger, const struct ledger_client *client, int64_t number,
                   struct error *error)
{
    return transaction_perform(ledger, &(struct transaction){release, .subject = {*client, .number = number}},
                               error);
}

struct reservation {
    const struct ledger_kind *kinds;
    size_t count;
    int full;
    int64_t entries;
};

/* A user chooses the server's name and the grant, so a limit of the ceiling counts sandboxes regardless of
 * both. */
static int find_full(struct transaction *transaction, struct reservation *wanted)
{
    wanted->full = -1;
    for (size_t i = 0; i < wanted->count; i++) {
        const struct ledger_kind *kind = &wanted->kinds[i];
        int64_t live = 0;

        transaction->subject.kind = *kind;

        int r = transaction_integer(transaction,
                                    "SELECT count(*) FROM sandbox WHERE" OF_KIND
                                    "AND (ceiling OR (name, grant_name) = (?2, ?3))",
                                    NULL, &live);

        if (r < 0)
            return r;
        if (kind->max_live >= 0 && live >= kind->max_live &&
            (wanted->full < 0 || wanted->kinds[wanted->full].observed))
            wanted->full = (int)i;
    }
    return 0;
}

static int reserve(struct transaction *transaction)
{
    struct reservation *wanted = transaction->context;
    int r = renew(transaction) ?: catch_up(transaction) ?: release(transaction);

    r = r ?: find_full(transaction, wanted);
    if (r == 0)
        r = transaction_integer(transaction, "SELECT count(*) FROM sandbox WHERE uid = ?1", NULL,
                                &wanted->entries);
    if (wanted->entries >= LEDGER_MAX_ENTRIES || (wanted->full >= 0 && !wanted->kinds[wanted->full].observed))
        return r;
    for (size_t i = 0; r == 0 && i < wanted->count; i++) {
        transaction->subject.kind = wanted->kinds[i];
        r = transaction_run(
            transaction,
            "INSERT INTO sandbox (uid, name, grant_name, session, holder, kind, ceiling, number, created)"
            " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?10)",
            NULL);
    }
    return r;
}

int ledger_reserve(struct ledger *ledger, const struct ledger_client *client, int64_t number,
                   const struct ledger_kind *kinds, size_t count, int *full, struct error *error)
{
    struct reservation wanted = {kinds, count, .full = -1};
    struct transaction transaction = {
        reserve, {*client, .number = number}, &wanted, .need = TRANSACTION_NEEDS_STORE};
    int r = transaction_perform(ledger, &transaction, error);

    if (r == 0 && wanted.entries >= LEDGER_MAX_ENTRIES)
        return error_set(error, -EIO,
                         "uid %u has %d sandboxes in the ledger, which is all that one user may have",
                         client->uid, LEDGER_MAX_ENTRIES);
    *full = wanted.full;
    return r;
}

/* A gate need not have reserved a slot, so the number of entries is bounded here too. A server may give out
 * the id of an ended session's sandbox again, and the new one must not be destroyed in its place. */
static int record(struct transaction *transaction)
{
    static const char insert[] =
        "INSERT INTO sandbox (uid, name, grant_name, session, holder, kind, ceiling, number, id,"
        " created, numeric, params, expires, ends)"
        " SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14"
        " WHERE (SELECT count(*) FROM sandbox WHERE uid = ?1) < 2 * ?15"
        " ON CONFLICT DO UPDATE SET (grant_name, session, holder, number, created, params, expires, ends,"
        " reason, taker, failures, failure, retry) = (?3, ?4, ?5, ?8, ?10, ?12, ?13, ?14,"
        " NULL, NULL, 0, NULL, 0)"
        " WHERE holder IS NULL RETURNING " ENTRY_COLUMNS;
    const struct ledger_entry *entry = &transaction->subject;
    const struct database_value *values =
        DATABASE_VALUES(DATABASE_INTEGER(entry->numeric), DATABASE_TEXT(entry->params),
                        DATABASE_INTEGER(entry->expires ? entry->expires + transaction->skew : 0),
                        DATABASE_INTEGER(entry->ends_with_session), DATABASE_INTEGER(LEDGER_MAX_ENTRIES));
    int r = renew(transaction);

    r = r ?: transaction_run(transaction, "DELETE FROM sandbox WHERE" THE_SLOTS "AND" OF_KIND, NULL);
    return r ?: transaction_run(transaction, insert, values);
}

int ledger_record(struct ledger *ledger, const struct ledger_entry *entry, struct ledger_visitor visitor,
                  struct error *error)
{
    return transaction_perform(ledger, &(struct transaction){record, *entry, .visitor = visitor}, error);
}

static int remove_sandbox(struct transaction *transaction)
{
    return transaction_run(transaction, "DELETE FROM sandbox WHERE" THE_SANDBOX "RETURNING " ENTRY_COLUMNS,
                           NULL);
}

int ledger_remove(struct ledger *ledger, const struct ledger_client *client, const struct ledger_kind *kind,
                  const char *id, struct ledger_visitor visitor, struct error *error)
{
    return transaction_perform(
        ledger, &(struct transaction){remove_sandbox, {*client, *kind, .id = id}, .visitor = visitor}, error);
}

static int postpone(struct transaction *transaction)
{
    return transaction_run(transaction,
                           "UPDATE sandbox SET taker = NULL, failure = ?11, failures = failures + 1,"
                           " retry = ?10 + min(?12 << min(failures, 20), ?13)"
                           " WHERE" THE_SANDBOX "AND taker = ?5 RETURNING " ENTRY_COLUMNS,
                           DATABASE_VALUES(DATABASE_TEXT(transaction->subject.failure),
                                           DATABASE_INTEGER(LEDGER_FIRST_RETRY_MS),
                                           DATABASE_INTEGER(LEDGER_SLOWEST_RETRY_MS)));
}

int ledger_postpone(struct ledger *ledger, const struct ledger_client *client, const struct ledger_kind *kind,
                    const char *id, const char *failure, struct ledger_visitor visitor, struct error *error)
{
    struct transaction transaction = {
        postpone, {*client, *kind, .id = id, .failure = failure}, .visitor = visitor};

    return transaction_perform(ledger, &transaction, error);
}

static int order_kind(struct transaction *transaction, struct ledger_round *round)
{
    const struct database_value *values =
        DATABASE_VALUES(DATABASE_INTEGER(transaction->subject.kind.observed), DATABASE_INTEGER(round->eager),
                        DATABASE_INTEGER(LEDGER_ORDER_TIMEOUT_MS), DATABASE_INTEGER(LEDGER_MAX_ORDERS));
    int64_t next = 0;
    int r =
        transaction_run(
            transaction,
            "UPDATE sandbox SET taker = ?5, retry = ?10 + ?13 WHERE rowid IN (SELECT rowid FROM sandbox"
            " WHERE" TO_DESTROY "AND reason IS NOT NULL AND (?12 OR retry <= ?10) ORDER BY failures"
            " LIMIT max(0, ?14 - (SELECT count(*) FROM sandbox WHERE taker = ?5))) RETURNING " ENTRY_COLUMNS,
            values)
            ?: transaction_integer(transaction,
                                   "SELECT min(max(retry, ?10)) FROM sandbox WHERE" TO_DESTROY
                                   "AND reason IS NOT NULL",
                                   values, &next);

    if (next && (!round->next || next - transaction->skew < round->next))
        round->next = next - transaction->skew;
    return r;
}

static int order(struct transaction *transaction)
{
    struct ledger_round *round = transaction->context;
    int r = renew(transaction) ?: catch_up(transaction) ?: round->ending ? end_own(transaction) : 0;

    round->next = 0;
    for (size_t i = 0; r == 0 && i < round->count; i++) {
        transaction->subject.kind = round->kinds[i];
        r = order_kind(transaction, round);
    }
    return r;
}

int ledger_order(struct ledger *ledger, const struct ledger_client *client, struct ledger_round *round,
                 struct ledger_visitor visitor, struct error *error)
{
    struct transaction transaction = {
        order, {.client = *client}, round, .visitor = visitor, .need = TRANSACTION_ROUTINE};

    return transaction_perform(ledger, &transaction, error);
}

static int operate(struct transaction *transaction)
{
    return catch_up(transaction) ?: transaction_run(transaction, transaction->context, NULL);
}

static int run_operator(struct ledger *ledger, enum transaction_need need, char *sql, uid_t uid,
                        const char *id, struct ledger_visitor visitor, struct error *error)
{
    struct transaction transaction = {
        operate, {.client.uid = uid, .id = id}, sql, .visitor = visitor, .need = need};

    return ledger->database || ledger->redis ? transaction_perform(ledger, &transaction, error) : 0;
}

int ledger_list(struct ledger *ledger, uid_t uid, struct ledger_visitor visitor, struct error *error)
{
    return run_operator(ledger, TRANSACTION_NEEDS_ENTRY,
                        "SELECT " ENTRY_COLUMNS " FROM sandbox WHERE" OF_OPERATOR "ORDER BY created, rowid",
                        uid, NULL, visitor, error);
}

int ledger_mark_for_kill(struct ledger *ledger, uid_t uid, const char *id, struct ledger_visitor visitor,
                         struct error *error)
{
    return run_operator(ledger, TRANSACTION_NEEDS_ENTRY,
                        "UPDATE sandbox SET reason = iif(params IS NULL, NULL, 'kill'),"
                        " retry = iif(taker IS NULL, 0, retry) WHERE" OF_OPERATOR
                        "AND id = ?9 RETURNING " ENTRY_COLUMNS,
                        uid, id, visitor, error);
}

int ledger_forget(struct ledger *ledger, uid_t uid, const char *id, struct ledger_visitor visitor,
                  struct error *error)
{
    return run_operator(ledger, TRANSACTION_NEEDS_STORE,
                        "DELETE FROM sandbox WHERE (?1 = 0 OR (uid = ?1 AND NOT ceiling)) AND id = ?9"
                        " RETURNING " ENTRY_COLUMNS,
                        uid, id, visitor, error);
}
