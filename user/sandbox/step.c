#include "sandbox/step.h"

#include <errno.h>

#include "sandbox/mirror.h"
#include "util/clock.h"

enum {
    ENTRY_COLUMNS = 19,
    MAX_VALUES = 16,
};

static void forget_cells(struct step *step)
{
    while (step->cell_count)
        sqlite3_value_free(step->cells[--step->cell_count]);
    free(TAKE(step->cells));
}

static int keep_row(sqlite3_stmt *row, void *context)
{
    struct step *step = context;

    step->cells = memory_resize(step->cells, step->cell_count + ENTRY_COLUMNS, sizeof(sqlite3_value *));
    for (int i = 0; i < ENTRY_COLUMNS; i++) {
        if (!(step->cells[step->cell_count++] = sqlite3_value_dup(sqlite3_column_value(row, i))))
            memory_exhausted();
    }
    return 0;
}

static void visit(const struct step *step, sqlite3_value **cells)
{
#define TEXT(i) ((const char *)sqlite3_value_text(cells[i]))
#define INTEGER(i) sqlite3_value_int64(cells[i])
#define TIME(i) (INTEGER(i) ? INTEGER(i) - step->skew : 0)
    struct ledger_entry entry = {
        .party = {(uid_t)INTEGER(0), TEXT(1), TEXT(2), TEXT(3), TEXT(4)},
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
    };
#undef TEXT
#undef INTEGER
#undef TIME

    step->visitor.visit(&entry, step->visitor.context);
}

static void fill_values(const struct step *step, const struct database_value *extra,
                        struct database_value values[static MAX_VALUES])
{
    const struct ledger_entry *subject = &step->subject;
    const struct database_value *common =
        DATABASE_VALUES(DATABASE_INTEGER(subject->party.uid), DATABASE_TEXT(subject->party.name),
                        DATABASE_TEXT(subject->party.grant), DATABASE_TEXT(subject->party.session),
                        DATABASE_TEXT(subject->party.holder), DATABASE_TEXT(subject->kind.name),
                        DATABASE_INTEGER(subject->kind.ceiling), DATABASE_INTEGER(subject->number),
                        DATABASE_TEXT(subject->id), DATABASE_INTEGER(step->now));

    while (common->type)
        *values++ = *common++;
    while (extra && extra->type)
        *values++ = *extra++;
    *values = (struct database_value){0};
}

int step_run(struct step *step, const char *sql, const struct database_value *extra)
{
    struct database_value values[MAX_VALUES];

    fill_values(step, extra, values);
    return database_run(step->database, sql, values, keep_row, step);
}

int step_integer(struct step *step, const char *sql, const struct database_value *extra, int64_t *result)
{
    struct database_value values[MAX_VALUES];

    fill_values(step, extra, values);
    return database_integer(step->database, sql, values, result);
}

static int transact(void *context)
{
    struct step *step = context;

    forget_cells(step);
    step->now = clock_wall() + step->skew;
    return step->work(step);
}

int step_take(struct ledger *ledger, struct step *step, struct error *error)
{
    int r = ledger->database ? 0 : database_open_memory(&ledger->database, error);

    step->database = ledger->database;
    step->uptime = INT64_MAX;
    if (r == 0)
        r = ledger->remote ? mirror_transact(ledger->remote, step, transact, error)
                           : database_transact(step->database, transact, step, error);
    for (size_t at = 0; r == 0 && step->visitor.visit && at < step->cell_count; at += ENTRY_COLUMNS)
        visit(step, step->cells + at);
    forget_cells(step);
    return r < 0 ? -EIO : 0;
}
