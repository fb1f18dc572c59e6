#include "sandbox/transaction.h"

#include <assert.h>
#include <errno.h>

#include "base/clock.h"
#include "sandbox/dump.h"
#include "sandbox/redis.h"
#include "state/schema.h"

enum {
    ENTRY_COLUMN_COUNT = 23,
    MAX_VALUES = 20,
};

static void forget_cells(struct transaction *transaction)
{
    while (transaction->cell_count)
        sqlite3_value_free(transaction->cells[--transaction->cell_count]);
    free(TAKE(transaction->cells));
}

static int keep_row(sqlite3_stmt *row, void *context)
{
    struct transaction *transaction = context;

    transaction->cells = memory_resize(transaction->cells, transaction->cell_count + ENTRY_COLUMN_COUNT,
                                       sizeof(sqlite3_value *));
    for (int i = 0; i < ENTRY_COLUMN_COUNT; i++) {
        if (!(transaction->cells[transaction->cell_count++] =
                  sqlite3_value_dup(sqlite3_column_value(row, i))))
            memory_exhausted();
    }
    return 0;
}

static void visit(const struct transaction *transaction, sqlite3_value **cells)
{
#define TEXT(i) ((const char *)sqlite3_value_text(cells[i]))
#define INTEGER(i) sqlite3_value_int64(cells[i])
#define TIME(i) (INTEGER(i) ? INTEGER(i) - transaction->skew : 0)
    struct ledger_entry entry = {
        .client = {(uid_t)INTEGER(0), TEXT(1), TEXT(2), TEXT(3), TEXT(4)},
        .kind = {.name = TEXT(5), .ceiling = INTEGER(6), .one_per_session = INTEGER(19)},
        .number = INTEGER(7),
        .id = TEXT(8),
        .numeric = INTEGER(9),
        .params = TEXT(10),
        .created = TIME(11),
        .expires = TIME(12),
        .ends_with_session = INTEGER(13),
        .reason = TEXT(14),
        .ordered = INTEGER(15),
        .failures = INTEGER(16),
        .failure = TEXT(17),
        .retry = TIME(18),
        .idle_ttl = INTEGER(20),
        .used = TIME(21),
        .forgotten_by_server = INTEGER(22),
        .unstored = transaction->database == transaction->ledger->copy.database,
    };
#undef TEXT
#undef INTEGER
#undef TIME

    transaction->visitor.visit(&entry, transaction->visitor.context);
}

static void fill_values(const struct transaction *transaction, const struct database_value *extra,
                        struct database_value values[static MAX_VALUES])
{
    const struct ledger_entry *subject = &transaction->subject;
    const struct database_value *last = values + MAX_VALUES - 1;
    const struct database_value *common =
        DATABASE_VALUES(DATABASE_INTEGER(subject->client.uid), DATABASE_TEXT(subject->client.name),
                        DATABASE_TEXT(subject->client.grant), DATABASE_TEXT(subject->client.session),
                        DATABASE_TEXT(subject->client.owner_name), DATABASE_TEXT(subject->kind.name),
                        DATABASE_INTEGER(subject->kind.ceiling), DATABASE_INTEGER(subject->number),
                        DATABASE_TEXT(subject->id), DATABASE_INTEGER(transaction->now));

    while (common->type)
        *values++ = *common++;
    while (extra && extra->type) {
        assert(values < last);
        *values++ = *extra++;
    }
    *values = (struct database_value){0};
}

int transaction_run(struct transaction *transaction, const char *sql, const struct database_value *extra)
{
    struct database_value values[MAX_VALUES];

    fill_values(transaction, extra, values);
    return database_run(transaction->database, sql, values, keep_row, transaction);
}

int transaction_integer(struct transaction *transaction, const char *sql, const struct database_value *extra,
                        int64_t *result)
{
    struct database_value values[MAX_VALUES];

    fill_values(transaction, extra, values);
    return database_integer(transaction->database, sql, values, result);
}

static int transact(void *context)
{
    struct transaction *transaction = context;

    forget_cells(transaction);
    transaction->now = clock_wall() + transaction->skew;
    return transaction->work(transaction);
}

/* A file that cannot be written can still be read, so the copy can be refreshed after a failure. A Redis that
 * is down cannot be read, so with Redis the copy is refreshed after every transaction. The exception is a
 * routine one that concerned no entry, whose changes the copy can work out itself. */
static bool must_refresh_copy(const struct transaction *transaction)
{
    return ledger_copy_is_stale(&transaction->ledger->copy) ||
           (transaction->ledger->redis &&
            (transaction->need != TRANSACTION_ROUTINE || transaction->cell_count));
}

static int transact_in_store(void *context)
{
    struct transaction *transaction = context;
    struct ledger_copy *copy = &transaction->ledger->copy;
    int r = ledger_copy_merge_into(copy, transaction->database) ?: transact(transaction);

    if (r == 0 && must_refresh_copy(transaction))
        r = dump_read(transaction->database, &transaction->dump, NULL);
    return r;
}

static int perform_in_store(struct ledger *ledger, struct transaction *transaction, struct error *error)
{
    int r = ledger->database ? 0 : database_open_memory(&state_schema, &ledger->database, error);

    transaction->database = ledger->database;
    transaction->uptime = ledger_copy_uptime(&ledger->copy);
    if (r == 0 && ledger->redis)
        r = redis_ledger_transact(ledger->redis, transaction, transact_in_store, error);
    else if (r == 0)
        r = database_transact(transaction->database, ledger->in_memory ? transact : transact_in_store,
                              transaction, error);
    if (r < 0) {
        if (!ledger->in_memory && transaction->need != TRANSACTION_NEEDS_STORE)
            ledger_copy_read_file(&ledger->copy, ledger->database);
        ledger->copy.failed_at = clock_monotonic();
        free(TAKE(transaction->dump));
        return r;
    }
    ledger->skew = transaction->skew;
    ledger_copy_note_success(&ledger->copy, TAKE(transaction->dump));
    return 0;
}

/* No lease can be renewed while the store is failing, so `uptime` is zero and none runs out. */
static int perform_on_copy(struct ledger *ledger, struct transaction *transaction, struct error *error)
{
    log_debug("the ledger's store is failing, so a transaction runs on its copy in memory");
    int r = ledger_copy_open(&ledger->copy, error);

    transaction->database = ledger->copy.database;
    transaction->skew = ledger->skew;
    transaction->uptime = 0;
    r = r ?: database_transact(transaction->database, transact, transaction, error);
    return r == 0 && transaction->need == TRANSACTION_NEEDS_ENTRY && !transaction->cell_count ? -EIO : r;
}

static bool can_use_copy(const struct ledger *ledger, enum transaction_need need)
{
    if (need == TRANSACTION_NEEDS_ENTRY)
        return ledger->copy.stored || ledger->copy.database;
    return need != TRANSACTION_NEEDS_STORE;
}

int transaction_perform(struct ledger *ledger, struct transaction *transaction, struct error *error)
{
    transaction->ledger = ledger;

    int r = transaction->need == TRANSACTION_ROUTINE && ledger_copy_failed_recently(&ledger->copy)
                ? -EIO
                : perform_in_store(ledger, transaction, error);

    if (r < 0 && can_use_copy(ledger, transaction->need))
        r = perform_on_copy(ledger, transaction, error);
    for (size_t at = 0; r == 0 && transaction->visitor.visit && at < transaction->cell_count;
         at += ENTRY_COLUMN_COUNT)
        visit(transaction, transaction->cells + at);
    forget_cells(transaction);
    return r < 0 ? -EIO : 0;
}
