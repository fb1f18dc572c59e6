#include "state/database.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/io/lock.h"
#include "base/table.h"
#include "state/directory.h"
#include "state/schema.h"

enum {
    OPENING_TIMEOUT_MS = 3000,
    CHECKPOINT_PAGES = 1000,
    RESTART_PAGES = 2000,
    RESTART_TIMEOUT_MS = 2,
};

struct database {
    const struct database_kind *kind;
    char *directory; /* as given, until it has been made */
    char *path;      /* NULL until then */
    sqlite3 *handle; /* NULL while the file cannot be used */
    struct table statements;
    int64_t deadline; /* for locks */
    int64_t waited;
    bool failing;
    struct error cause; /* of the last failure */
};

static int system_failure(struct database *database, int code)
{
    return error_set(&database->cause, code, "%s", strerror(-code));
}

static int sqlite_failure(struct database *database, int code)
{
    static const int errnos[] = {
        [SQLITE_BUSY] = EAGAIN, [SQLITE_PROTOCOL] = EAGAIN, [SQLITE_FULL] = ENOSPC,    [SQLITE_IOERR] = EIO,
        [SQLITE_NOMEM] = EIO,   [SQLITE_CORRUPT] = EUCLEAN, [SQLITE_NOTADB] = EUCLEAN,
    };
    int cause = sqlite3_system_errno(database->handle);
    int known = (size_t)code < ARRAY_SIZE(errnos) ? errnos[code] : 0;

    if ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && (cause == ENOSPC || cause == EDQUOT))
        return system_failure(database, -cause);
    return error_set(&database->cause, known ? -known : -EINVAL, "%s", sqlite3_errmsg(database->handle));
}

/* Whether the failure may end by itself, with no change to the command line or the file. */
static bool is_outage(int code)
{
    return code == -EAGAIN || code == -ENOSPC || code == -EDQUOT || code == -EIO;
}

static int bind_value(sqlite3_stmt *statement, int index, const struct database_value *value)
{
    if (value->type == SQLITE_INTEGER)
        return sqlite3_bind_int64(statement, index, value->number);
    if (value->type == SQLITE_TEXT)
        return sqlite3_bind_text(statement, index, value->bytes, -1, SQLITE_STATIC);
    return sqlite3_bind_blob(statement, index, value->bytes, (int)value->number, SQLITE_STATIC);
}

int database_run(struct database *database, const char *sql, const struct database_value *values,
                 int (*on_row)(sqlite3_stmt *row, void *context), void *context)
{
    sqlite3_stmt *statement = table_get(&database->statements, sql, strlen(sql));
    int code = SQLITE_OK;
    int r = 0;

    if (!statement) {
        code = sqlite3_prepare_v2(database->handle, sql, -1, &statement, NULL);
        if (code != SQLITE_OK)
            return sqlite_failure(database, code);
        table_put(&database->statements, sql, strlen(sql), statement);
    }
    for (int i = 0;
         code == SQLITE_OK && values && i < sqlite3_bind_parameter_count(statement) && values[i].type; i++)
        code = bind_value(statement, i + 1, &values[i]);
    while (r == 0 && (code == SQLITE_OK || code == SQLITE_ROW)) {
        code = sqlite3_step(statement);
        if (code == SQLITE_ROW && on_row)
            r = on_row(statement, context);
    }
    if (r < 0)
        error_set(&database->cause, r, "a row is malformed");
    else if (code != SQLITE_DONE)
        r = sqlite_failure(database, code);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return r;
}

static int read_integer(sqlite3_stmt *row, void *result)
{
    *(int64_t *)result = sqlite3_column_int64(row, 0);
    return 0;
}

int database_integer(struct database *database, const char *sql, const struct database_value *values,
                     int64_t *result)
{
    return database_run(database, sql, values, read_integer, result);
}

static int execute(struct database *database, const char *script)
{
    int code = sqlite3_exec(database->handle, script, NULL, NULL, NULL);

    return code == SQLITE_OK ? 0 : sqlite_failure(database, code);
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

static void disconnect(struct database *database)
{
    table_release(&database->statements, finalize);
    sqlite3_close(TAKE(database->handle));
}

/* SQLite's own handler backs off to 100 ms, and would starve behind daemons that commit all the time. */
static int on_busy(void *context, int attempts)
{
    struct database *database = context;
    int64_t before = clock_monotonic();
    bool again = lock_pause(database->deadline);

    (void)attempts;
    database->waited += clock_monotonic() - before;
    return again;
}

/* SQLite starts its log afresh only if nobody committed during a checkpoint, which never happens while
 * several daemons are busy. So a long log is checkpointed with the others held off. */
static int on_commit(void *context, sqlite3 *handle, const char *name, int pages)
{
    struct database *database = context;
    int mode = pages < RESTART_PAGES ? SQLITE_CHECKPOINT_PASSIVE : SQLITE_CHECKPOINT_RESTART;

    if (pages >= CHECKPOINT_PAGES) {
        database->deadline = clock_monotonic() + RESTART_TIMEOUT_MS;
        (void)sqlite3_wal_checkpoint_v2(handle, name, mode, NULL, NULL);
    }
    return SQLITE_OK;
}

static int read_version(struct database *database, int64_t *version)
{
    int r = database_integer(database, "PRAGMA user_version", NULL, version);

    if (r == 0 && (*version < 0 || *version > database->kind->version))
        return error_set(&database->cause, -EPROTONOSUPPORT,
                         "a newer forkfence wrote it (schema version %" PRId64 ", and this one reads up to "
                         "%d). Upgrade forkfence, or give another --state",
                         *version, database->kind->version);
    return r;
}

static int migrate(struct database *database)
{
    int64_t version = 0;
    int r = read_version(database, &version);

    if (r == 0)
        r = execute(database, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                              "PRAGMA journal_size_limit = 8388608; PRAGMA trusted_schema = OFF");
    if (r == 0 && database->kind->cache_kib) {
        CLEANUP(freep) char *pragma = memory_format("PRAGMA cache_size = -%d", database->kind->cache_kib);

        r = execute(database, pragma);
    }
    for (; r == 0 && version < database->kind->version; version++) {
        CLEANUP(freep)
        char *script = memory_format("BEGIN IMMEDIATE; %s PRAGMA user_version = %d; COMMIT",
                                     database->kind->migrations[version], (int)version + 1);

        r = execute(database, script);
    }
    return r;
}

static bool has_moved(struct database *database)
{
    int moved = 0;

    sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved;
}

static int open_handle(struct database *database)
{
    int r = directory_add_database(database->path);

    if (r < 0)
        return system_failure(database, r);

    int code = sqlite3_open_v2(database->path, &database->handle,
                               SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOFOLLOW | SQLITE_OPEN_NOMUTEX, NULL);

    if (code != SQLITE_OK)
        return sqlite_failure(database, code);
    if (sqlite3_db_readonly(database->handle, "main"))
        return system_failure(database, -EACCES);
    sqlite3_busy_handler(database->handle, on_busy, database);
    sqlite3_wal_hook(database->handle, on_commit, database);
    return 0;
}

static int open_file(struct database *database)
{
    return open_handle(database) ?: migrate(database);
}

/* Sets a corrupt file aside and opens a new one. The file is renamed while it is still open, because SQLite
 * writes nothing when it closes a file that has moved. */
static int replace_file(struct database *database)
{
    CLEANUP(freep) char *renamed = NULL;
    int r = has_moved(database) ? 0 : directory_set_aside(database->path, &renamed);

    if (r < 0)
        return error_set(&database->cause, r, "it is corrupt, and cannot be renamed: %s", strerror(-r));
    if (renamed)
        log_notice("the %s %s is corrupt (%s). It is kept as %s, and %s", database->kind->name,
                   database->path, database->cause.text, renamed, database->kind->after_damage);
    disconnect(database);
    return open_file(database);
}

static int locate(struct database *database)
{
    char *resolved = NULL;
    int r = directory_make(database->directory, &resolved);

    if (r < 0)
        return r;
    if (!database->path)
        database->path = memory_format("%s/%s", resolved, database->kind->file);
    free(database->directory);
    database->directory = resolved;
    return 0;
}

int database_open_directory(const struct database *database)
{
    return open(database->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* If the handle is still open when this is called, its file has proved corrupt. */
static int reconnect(struct database *database)
{
    int r = locate(database);
    CLEANUP(closep) int lock = r < 0 ? -1 : database_open_directory(database);

    if (r == 0)
        r = lock < 0 ? -errno : lock_take(lock, database->deadline - clock_monotonic());
    if (r < 0)
        system_failure(database, r);
    else
        r = database->handle ? -EUCLEAN : open_file(database);
    if (r == -EUCLEAN)
        r = replace_file(database);
    if (r < 0)
        disconnect(database);
    return r;
}

static int explain(struct database *database, int code, struct error *error)
{
    return error_set(error, code, "cannot use the %s in %s: %s", database->kind->name, database->directory,
                     database->cause.text);
}

static void report(struct database *database, const struct error *error)
{
    if (!database->failing)
        log_notice("%s; %s", error->text, database->kind->while_failing);
    database->failing = true;
}

int database_open_kind(const struct database_kind *kind, const char *directory, struct database **opened,
                       struct error *error)
{
    struct database *database = memory_new(1, sizeof(*database));

    database->kind = kind;
    database->directory = memory_copy(directory);
    database->deadline = clock_monotonic() + OPENING_TIMEOUT_MS;

    int r = reconnect(database);

    if (r < 0 && !is_outage(explain(database, r, error))) {
        database_free(database);
        return r;
    }
    if (r < 0)
        report(database, error);
    *opened = database;
    return 0;
}

int database_open(const char *directory, struct database **opened, struct error *error)
{
    return database_open_kind(&state_schema, directory, opened, error);
}

int database_open_memory(const struct database_kind *kind, struct database **opened, struct error *error)
{
    struct database *database = memory_new(1, sizeof(*database));

    database->kind = kind;

    int code = sqlite3_open(":memory:", &database->handle);
    int r = code == SQLITE_OK ? migrate(database) : sqlite_failure(database, code);

    database->directory = memory_copy("memory");
    if (r < 0) {
        explain(database, r, error);
        database_free(database);
        return r;
    }
    *opened = database;
    return 0;
}

void database_free(struct database *database)
{
    if (!database)
        return;
    disconnect(database);
    free(database->directory);
    free(database->path);
    free(database);
}

int64_t database_waited(const struct database *database)
{
    return database->waited;
}

static int attempt(struct database *database, int (*work)(void *context), void *context)
{
    int64_t changes = sqlite3_total_changes64(database->handle);
    int64_t version = 0;
    int r = database_run(database, "BEGIN IMMEDIATE", NULL, NULL, NULL);

    /* A newer daemon may have migrated the file since it was opened. */
    if (r == 0)
        r = read_version(database, &version);
    if (r == 0)
        r = work(context);
    if (r == 0)
        r = database_run(database, "COMMIT", NULL, NULL, NULL);
    if (!sqlite3_get_autocommit(database->handle))
        sqlite3_exec(database->handle, "ROLLBACK", NULL, NULL, NULL);
    /* Reading works on a full disk too, so only a write shows that an outage is over. */
    if (r == 0 && database->failing && sqlite3_total_changes64(database->handle) != changes) {
        database->failing = false;
        log_notice("the %s in %s is being written again", database->kind->name, database->directory);
    }
    return r;
}

int database_transact(struct database *database, int (*work)(void *context), void *context,
                      struct error *error)
{
    /* Only the first transaction of an outage waits. */
    database->deadline = clock_monotonic() + (database->failing ? 0 : DATABASE_TIMEOUT_MS);
    database->waited = 0;
    if (database->handle && has_moved(database))
        disconnect(database);

    int r = database->handle ? 0 : reconnect(database);

    if (r == 0)
        r = attempt(database, work, context);
    if (r == -EUCLEAN && database->handle) {
        r = reconnect(database);
        if (r == 0)
            r = attempt(database, work, context);
    }
    if (r < 0) {
        explain(database, r, error);
        report(database, error);
    }
    return r;
}

int database_read(struct database *database, int (*work)(void *context), void *context)
{
    bool was_open = database->handle;
    int64_t version = 0;
    int r = database->path ? 0 : -ENOENT;

    /* SQLite needs disk space for the index of its log, unless one connection has the file to itself. */
    if (r == 0 && !was_open)
        r = open_handle(database)
                ?: execute(database, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA trusted_schema = OFF");
    r = r ?: read_version(database, &version);
    if (r == 0 && version > 0)
        r = work(context);
    if (!was_open)
        disconnect(database);
    return r;
}
