/* Makes a report from the history. */
#include "history/tables.h"

struct summing {
    struct database *database;
    const struct history_query *query;
    struct report *report;
    struct table groups;            /* by the number of each source that has been met */
    struct report_group not_chosen; /* for the sources that the query leaves out */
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

/* Gives the group of the row's source, or NULL if the query leaves it out. Groups are bounded, so only a
 * source with something in the period gets one. */
static int find_group(struct summing *summing, sqlite3_stmt *row, struct report_group **group)
{
    int64_t source = sqlite3_column_int64(row, 0);
    int r = 0;

    *group = table_get(&summing->groups, &source, sizeof(source));
    if (!*group) {
        table_put(&summing->groups, &source, sizeof(source), &summing->not_chosen);
        r = database_run(summing->database,
                         "SELECT number, owner, server, tool, user " CHOSEN_SOURCES " AND number = ?5",
                         HISTORY_VALUES(summing->query, DATABASE_INTEGER(source)), take_source, summing);
        *group = table_get(&summing->groups, &source, sizeof(source));
    }
    if (*group == &summing->not_chosen)
        *group = NULL;
    return r;
}

static int add_call(sqlite3_stmt *row, void *context)
{
    struct summing *summing = context;
    struct report_group *group = NULL;
    int r = find_group(summing, row, &group);

    if (!group)
        return r;

    struct past_usage usage = {sqlite3_column_int64(row, 3), sqlite3_column_int64(row, 4),
                               sqlite3_column_int64(row, 5), sqlite3_column_int64(row, 6)};

    report_add_call(summing->report, group, sqlite3_column_int64(row, 2),
                    (enum past_state)sqlite3_column_int(row, 1), &usage);
    return r;
}

static int add_sandbox(sqlite3_stmt *row, void *context)
{
    struct summing *summing = context;
    struct report_group *group = NULL;
    bool is_open = sqlite3_column_type(row, 2) == SQLITE_NULL;
    int r = find_group(summing, row, &group);

    if (!group)
        return r;
    summing->report->open_sandboxes += is_open;
    report_add_sandbox(summing->report, group, sqlite3_column_int64(row, 1),
                       is_open ? INT64_MAX : sqlite3_column_int64(row, 2), 1);
    return r;
}

int history_sum(struct database *database, const struct history_query *query, struct report *report)
{
    const struct database_value *period =
        DATABASE_VALUES(DATABASE_INTEGER(report->since), DATABASE_INTEGER(report->until));
    struct summing summing = {database, query, .report = report};
    int r = database_run(database,
                         "SELECT source, state, ended, cpu_ms, peak_processes, peak_memory_bytes,"
                         " disk_write_bytes FROM calls WHERE ended BETWEEN ? AND ?",
                         period, add_call, &summing)
                ?: database_run(database,
                                "SELECT source, created, destroyed FROM sandboxes"
                                " WHERE created <= ?2 AND coalesce(destroyed, ?1) >= ?1",
                                period, add_sandbox, &summing);

    table_release(&summing.groups, NULL);
    return r ?: history_find_beginning(database, query, &report->begins);
}
