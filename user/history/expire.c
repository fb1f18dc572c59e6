/* Keeps the history within its age and its size. */
#include "history/tables.h"

enum {
    MOST_AT_ONCE = 10000,
    PARTS_OF_USER = 32, /* one of which goes when the history is full */
    BYTES_OF_ROW = 100, /* with its indexes, and without its texts */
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
    r = r
            ?: database_run(database, "DELETE FROM sandboxes WHERE coalesce(destroyed, created) < ?", values,
                            NULL, NULL);
    /* A session whose end was never logged, as after a power cut, has nothing else to remove its row. */
    r = r
            ?: database_run(database,
                            "DELETE FROM sessions WHERE rowid <="
                            " (SELECT rowid FROM sessions ORDER BY rowid DESC LIMIT 1 OFFSET ?)",
                            DATABASE_VALUES(DATABASE_INTEGER(MAX_SESSIONS)), NULL, NULL);
    return r ?: remove_unused_sources(database);
}

/* How much of the history is one user's. */
struct share {
    int64_t owner;
    int64_t rows;
    int64_t bytes;
};

struct shares {
    struct table by_owner;
    struct share largest;
};

static int add_to_share(sqlite3_stmt *row, void *context)
{
    struct shares *shares = context;
    int64_t owner = sqlite3_column_int64(row, 0);
    struct share *share = table_get(&shares->by_owner, &owner, sizeof(owner));

    if (!share) {
        share = memory_new(1, sizeof(*share));
        share->owner = owner;
        table_put(&shares->by_owner, &owner, sizeof(owner), share);
    }
    share->rows++;
    share->bytes += BYTES_OF_ROW + sqlite3_column_int64(row, 1);
    if (share->bytes > shares->largest.bytes)
        shares->largest = *share;
    return 0;
}

/* GROUP BY would sort all the calls first. */
static int find_largest_share(struct database *database, struct share *largest)
{
#define BYTES_OF(column) "coalesce(length(CAST(" #column " AS BLOB)), 0)"
#define BYTES_OF_CALL \
    BYTES_OF(grantee) "+" BYTES_OF(rule) "+" BYTES_OF(command) "+" BYTES_OF(reason) "+" BYTES_OF(message)
    struct shares shares = {0};
    int r = database_run(
        database,
        "SELECT owner, " BYTES_OF_CALL " FROM calls CROSS JOIN sources ON sources.number = source"
        " UNION ALL SELECT owner, 2 * " BYTES_OF(key) " FROM sandboxes JOIN sources ON number = source",
        NULL, add_to_share, &shares);

    *largest = shares.largest;
    table_release(&shares.by_owner, free);
    return r;
}

/* Takes the oldest calls and sandboxes of the user who takes the most room, so that no flood costs anyone
 * else. */
int history_expire_by_size(struct database *database, int64_t size, bool *more)
{
    struct share largest = {0};
    int64_t used = 0;
    int r = database_integer(database,
                             "SELECT (page_count - freelist_count) * page_size"
                             " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
                             NULL, &used);

    if (r == 0 && used > size)
        r = find_largest_share(database, &largest);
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
