/* Makes a report from the history. */
#include "history/tables.h"

struct summing {
    struct report *report;
    struct table groups; /* by the number of a source that the query chooses */
};

static const char *text_at(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column) ?: "";
}

static int take_source(sqlite3_stmt *row, void *context)
{
    struct summing *summing = context;
    int64_t source = sqlite3_column_int64(row, 0);
    struct report_group *group =
        report_group_of(summing->report, sqlite3_column_int64(row, 1), text_at(row, 2), text_at(row, 3));

    if (!group->name && group != &summing->report->others)
        group->name = memory_copy(text_at(row, 4));
    table_put(&summing->groups, &source, sizeof(source), group);
    return 0;
}

static struct report_group *group_of(const struct summing *summing, sqlite3_stmt *row)
{
    int64_t source = sqlite3_column_int64(row, 0);

    return table_get(&summing->groups, &source, sizeof(source));
}

static int add_call(sqlite3_stmt *row, void *context)
{
    struct summing *summing = context;
    struct report_group *group = group_of(summing, row);

    if (!group)
        return 0;

    struct past_usage usage = {sqlite3_column_int64(row, 3), sqlite3_column_int64(row, 4),
                               sqlite3_column_int64(row, 5), sqlite3_column_int64(row, 6)};

    report_add_call(summing->report, group, sqlite3_column_int64(row, 2),
                    (enum past_state)sqlite3_column_int(row, 1), &usage);
    return 0;
}

static int add_sandbox(sqlite3_stmt *row, void *context)
{
    struct summing *summing = context;
    struct report_group *group = group_of(summing, row);
    bool is_open = sqlite3_column_type(row, 2) == SQLITE_NULL;

    if (!group)
        return 0;
    summing->report->open_sandboxes += is_open;
    report_add_sandbox(summing->report, group, sqlite3_column_int64(row, 1),
                       is_open ? INT64_MAX : sqlite3_column_int64(row, 2), 1);
    return 0;
}

int history_sum(struct database *database, const struct history_query *query, struct report *report)
{
    const struct database_value *period =
        DATABASE_VALUES(DATABASE_INTEGER(report->since), DATABASE_INTEGER(report->until));
    struct summing summing = {report, {0}};
    int r =
        database_run(database, "SELECT number, owner, server, tool, user " CHOSEN_SOURCES " ORDER BY number",
                     HISTORY_VALUES(query), take_source, &summing);

    r = r
            ?: database_run(database,
                            "SELECT source, state, ended, cpu_ms, peak_processes, peak_memory_bytes,"
                            " disk_write_bytes FROM calls WHERE ended BETWEEN ? AND ?",
                            period, add_call, &summing);
    r = r
            ?: database_run(database, "SELECT source, created, destroyed FROM sandboxes WHERE created <= ?2",
                            period, add_sandbox, &summing);
    table_release(&summing.groups, NULL);
    return r ?: history_find_beginning(database, query, &report->begins);
}
