#include "history/tables.h"

_Static_assert(PAST_STATE_COUNT == 7, "EVERY_STATE and EVERY_STATE_AS_ROWS must list every state");

/* The history outlasts the log, so never change a released entry. Add another one. */
static const char *const migrations[] = {
    "CREATE TABLE position (head BLOB NOT NULL, lines INTEGER NOT NULL);"
    "INSERT INTO position VALUES (x'', 0);"
    "CREATE TABLE sessions ("
    " id TEXT NOT NULL UNIQUE, owner INTEGER NOT NULL, uid INTEGER NOT NULL, namespace TEXT,"
    " server TEXT NOT NULL, grantee TEXT, observe INTEGER NOT NULL);"
    "CREATE TABLE sources ("
    " number INTEGER PRIMARY KEY, owner INTEGER NOT NULL, uid INTEGER NOT NULL, server TEXT NOT NULL,"
    " tool TEXT NOT NULL, user TEXT NOT NULL, UNIQUE (owner, uid, server, tool));"
    "CREATE TABLE calls ("
    " number INTEGER PRIMARY KEY, source INTEGER NOT NULL, state INTEGER NOT NULL, ended INTEGER,"
    " cpu_ms INTEGER, peak_processes INTEGER, peak_memory_bytes INTEGER, disk_write_bytes INTEGER,"
    " started INTEGER NOT NULL, duration_ms INTEGER, id TEXT NOT NULL UNIQUE, grantee TEXT, pod TEXT,"
    " rule TEXT, command TEXT, approval TEXT, decider INTEGER, reason TEXT, limit_key TEXT, message TEXT,"
    " killer INTEGER);"
    "CREATE INDEX calls_by_source ON calls (source, state, started);"
    "CREATE TABLE sandboxes ("
    " key TEXT NOT NULL, created INTEGER NOT NULL, destroyed INTEGER, source INTEGER NOT NULL,"
    " UNIQUE (key, created));",
};

const struct database_kind history_database = {
    .file = "history.db",
    .name = "history",
    .migrations = migrations,
    .version = ARRAY_SIZE(migrations),
    .cache_kib = 256, /* the kernel caches the file too */
    .after_damage = "it is built again from the audit log",
    .while_failing = "limits still hold, and it catches up with the audit log once that is fixed",
};
