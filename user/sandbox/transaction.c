#include "sandbox/transaction.h"

#include <errno.h>

#include "base/clock.h"
#include "sandbox/dump.h"
#include "sandbox/redis.h"

enum {
    ENTRY_COLUMNS = 19,
    MAX_VALUES = 16,
};

static void forget_cells(struct transaction *step)
{
    while (step->cell_count)
        sqlite3_value_free(step->cells[--step->cell_count]);
    free(TAKE(step->cells));
}

static int keep_row(sqlite3_stmt *row, void *context)
{
    struct transaction *step = context;

    step->cells = memory_resize(step->cells, step->cell_count + ENTRY_COLUMNS, sizeof(sqlite3_value *));
    for (int i = 0; i < ENTRY_COLUMNS; i++) {
        if (!(step->cells[step->cell_count++] = sqlite3_value_dup(sqlite3_column_value(row, i))))
            memory_exhausted();
    }
    return 0;
}

static void visit(const struct transaction *step, sqlite3_value **cells)
{
#define TEXT(i) ((const char *)sqlite3_value_text(cells[i]))
#define INTEGER(i) sqlite3_value_int64(cells[i])
#define TIME(i) (INTEGER(i) ? INTEGER(i) - step->skew : 0)
    struct ledger_entry entry = {
        .client = {(uid_t)INTEGER(0), TEXT(1), TEXT(2), TEXT(3), TEXT(4)},
        .kind = {.name = TEXT(5), .ceiling = INTEGER(6)},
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
        .unstored = step->database == step->ledger->copy.database,
    };
#undef TEXT
#undef INTEGER
#undef TIME

    step->visitor.visit(&entry, step->visitor.context);
}

static void fill_values(const struct transaction *step, const struct database_value *extra,
                        struct database_value values[static MAX_VALUES])
{
    const struct ledger_entry *subject = &step->subject;
    const struct database_value *common =
        DATABASE_VALUES(DATABASE_INTEGER(subject->client.uid), DATABASE_TEXT(subject->client.name),
                        DATABASE_TEXT(subject->client.grant), DATABASE_TEXT(subject->client.session),
                        DATABASE_TEXT(subject->client.owner_name), DATABASE_TEXT(subject->kind.name),
                        DATABASE_INTEGER(subject->kind.ceiling), DATABASE_INTEGER(subject->number),
                        DATABASE_TEXT(subject->id), DATABASE_INTEGER(step->now));

    while (common->type)
        *values++ = *common++;
    while (extra && extra->type)
        *values++ = *extra++;
    *values = (struct database_value){0};
}

int transaction_run(struct transaction *step, const char *sql, const struct database_value *extra)
{
    struct database_value values[MAX_VALUES];

    fill_values(step, extra, values);
    return database_run(step->database, sql, values, keep_row, step);
}

int transaction_integer(struct transaction *step, const char *sql, const struct database_value *extra,
                        int64_t *result)
{
    struct database_value values[MAX_VALUES];

    fill_values(step, extra, values);
    return database_integer(step->database, sql, values, result);
}

static int transact(void *context)
{
    struct transaction *step = context;

    forget_cells(step);
    step->now = clock_wall() + step->skew;
    return step->work(step);
}

/* A file can still be read once it cannot be written. A remote store cannot, so the copy follows each step
 * there. The exception is a routine step that concerned no entry, whose changes the copy can work out. */
static bool must_refresh_copy(const struct transaction *step)
{
    return ledger_copy_is_stale(&step->ledger->copy) ||
           (step->ledger->remote && (step->need != STEP_ROUTINE || step->cell_count));
}

static int transact_in_store(void *context)
{
    struct transaction *step = context;
    struct ledger_copy *copy = &step->ledger->copy;
    int r = ledger_copy_merge_into(copy, step->database) ?: transact(step);

    if (r == 0 && must_refresh_copy(step))
        r = dump_read(step->database, &step->dump, NULL);
    return r;
}

static int take_in_store(struct ledger *ledger, struct transaction *step, struct error *error)
{
    int r = ledger->database ? 0 : database_open_memory(&ledger->database, error);

    step->database = ledger->database;
    step->uptime = ledger_copy_uptime(&ledger->copy);
    if (r == 0 && ledger->remote)
        r = redis_ledger_transact(ledger->remote, step, transact_in_store, error);
    else if (r == 0)
        r = database_transact(step->database, ledger->in_memory ? transact : transact_in_store, step, error);
    if (r < 0) {
        if (!ledger->in_memory && step->need != STEP_NEEDS_STORE)
            ledger_copy_read_file(&ledger->copy, ledger->database);
        ledger->copy.failed_at = clock_monotonic();
        free(TAKE(step->dump));
        return r;
    }
    ledger->skew = step->skew;
    ledger_copy_note_success(&ledger->copy, TAKE(step->dump));
    return 0;
}

/* No lease can be renewed meanwhile, so none runs out. */
static int take_on_copy(struct ledger *ledger, struct transaction *step, struct error *error)
{
    int r = ledger_copy_open(&ledger->copy, error);

    step->database = ledger->copy.database;
    step->skew = ledger->skew;
    step->uptime = 0;
    r = r ?: database_transact(step->database, transact, step, error);
    return r == 0 && step->need == STEP_NEEDS_ENTRY && !step->cell_count ? -EIO : r;
}

static bool can_use_copy(const struct ledger *ledger, enum transaction_need need)
{
    if (need == STEP_NEEDS_ENTRY)
        return ledger->copy.stored || ledger->copy.database;
    return need != STEP_NEEDS_STORE;
}

int transaction_take(struct ledger *ledger, struct transaction *step, struct error *error)
{
    step->ledger = ledger;

    int r = step->need == STEP_ROUTINE && ledger_copy_is_resting(&ledger->copy)
                ? -EIO
                : take_in_store(ledger, step, error);

    if (r < 0 && can_use_copy(ledger, step->need))
        r = take_on_copy(ledger, step, error);
    for (size_t at = 0; r == 0 && step->visitor.visit && at < step->cell_count; at += ENTRY_COLUMNS)
        visit(step, step->cells + at);
    forget_cells(step);
    return r < 0 ? -EIO : 0;
}
