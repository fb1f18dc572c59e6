/* Keeps the history within its age and its size. */
#include "history/tables.h"

enum {
    MOST_AT_ONCE = 10000,
    PARTS_OF_USER = 32, /* one of which goes when the history is full */
    MAX_SESSIONS = 65536,
};

static int count_changes(struct database *database, int64_t *count)
{
    return database_integer(database, "SELECT changes()", NULL, count);
}

static int remove_unused_sources(struct database *database)
{
    return database_run(
        database,
        "DELETE FROM sources WHERE NOT EXISTS (SELECT 1 FROM calls WHERE source = sources.number)"
        " AND number NOT IN (SELECT source FROM sandboxes)",
        NULL, NULL, NULL);
}

int history_expire_by_age(struct database *database, int64_t oldest, bool *more)
{
    const struct database_value *values =
        DATABASE_VALUES(DATABASE_INTEGER(oldest), DATABASE_INTEGER(MOST_AT_ONCE));
    int64_t removed = 0;
    int r = database_run(database,
                         "DELETE FROM calls WHERE number IN (SELECT number FROM calls"
                         " WHERE source IN (SELECT number FROM sources) AND state IN " EVERY_STATE
                         " AND started < ?1 AND coalesce(ended, 0) < ?1 LIMIT ?2)",
                         values, NULL, NULL)
                ?: count_changes(database, &removed);

    *more = removed == MOST_AT_ONCE;
    r = r ?: database_run(database, "DELETE FROM sandboxes WHERE destroyed < ?", values, NULL, NULL);
    /* A session whose end was never logged, as after a power cut, has nothing else to remove its row. */
    r = r
            ?: database_run(database,
                            "DELETE FROM sessions WHERE rowid <="
                            " (SELECT rowid FROM sessions ORDER BY rowid DESC LIMIT 1 OFFSET ?)",
                            DATABASE_VALUES(DATABASE_INTEGER(MAX_SESSIONS)), NULL, NULL);
    return r ?: remove_unused_sources(database);
}

struct share {
    int64_t owner;
    int64_t rows;
};

static int take_share(sqlite3_stmt *row, void *share)
{
    *(struct share *)share = (struct share){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
    return 0;
}

/* Takes the oldest calls and sandboxes of the user who has the most, so that no flood costs anyone else. */
int history_expire_by_size(struct database *database, int64_t size, bool *more)
{
    struct share largest = {0};
    int64_t used = 0;
    int r = database_integer(database,
                             "SELECT (page_count - freelist_count) * page_size"
                             " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
                             NULL, &used);

    if (r == 0 && used > size)
        r = database_run(database,
                         "SELECT owner, sum(n) FROM sources JOIN (SELECT source, count(*) AS n FROM calls"
                         " GROUP BY 1 UNION ALL SELECT source, count(*) FROM sandboxes GROUP BY 1)"
                         " ON source = number GROUP BY 1 ORDER BY 2 DESC LIMIT 1",
                         NULL, take_share, &largest);
    *more = largest.rows;
    if (!largest.rows)
        return r;

#define OF_OWNER "source IN (SELECT number FROM sources WHERE owner = ?1)"
    const struct database_value *values =
        DATABASE_VALUES(DATABASE_INTEGER(largest.owner), DATABASE_INTEGER(largest.rows / PARTS_OF_USER + 1));

    r = r
            ?: database_run(database,
                            "DELETE FROM calls WHERE number IN (SELECT number FROM calls WHERE " OF_OWNER
                            " AND state IN " EVERY_STATE " ORDER BY started LIMIT ?2)",
                            values, NULL, NULL);
    /* A sandbox goes once it is older than all that is left of its user's calls. */
    r = r
            ?: database_run(
                   database,
                   "DELETE FROM sandboxes WHERE rowid IN (SELECT rowid FROM sandboxes WHERE " OF_OWNER
                   " AND coalesce(coalesce(destroyed, 1 << 62) < (SELECT started FROM calls WHERE " OF_OWNER
                   "  AND state IN " EVERY_STATE " ORDER BY started LIMIT 1), TRUE)"
                   " ORDER BY destroyed NULLS LAST LIMIT ?2)",
                   values, NULL, NULL);
    return r ?: remove_unused_sources(database);
}
