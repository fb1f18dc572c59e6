#include "state/schema.h"

#include "base/memory.h"

/* Users' files have been through these, so never change a released entry. Add another one. */
static const char *const migrations[] = {
    "CREATE TABLE counter ("
    " owner TEXT NOT NULL, ceiling INTEGER NOT NULL, name TEXT NOT NULL, span INTEGER NOT NULL,"
    " uid INTEGER NOT NULL, session TEXT, expires INTEGER NOT NULL, entries BLOB NOT NULL,"
    " UNIQUE (owner, ceiling, name, span));"
    "CREATE INDEX counter_by_uid ON counter (uid);"
    "CREATE INDEX counter_by_session ON counter (session) WHERE session IS NOT NULL;"
    "CREATE TABLE receipt ("
    " session TEXT NOT NULL, number INTEGER NOT NULL, PRIMARY KEY (session, number)) WITHOUT ROWID;",

    "CREATE TABLE sandbox ("
    " uid INTEGER NOT NULL, name TEXT NOT NULL, grant_name TEXT NOT NULL, session TEXT NOT NULL, holder TEXT,"
    " kind TEXT NOT NULL, ceiling INTEGER NOT NULL, number INTEGER NOT NULL, id TEXT,"
    " numeric INTEGER NOT NULL DEFAULT 0, params TEXT, created INTEGER NOT NULL,"
    " expires INTEGER NOT NULL DEFAULT 0, ends INTEGER NOT NULL DEFAULT 0, reason TEXT, taker TEXT,"
    " failures INTEGER NOT NULL DEFAULT 0, failure TEXT, retry INTEGER NOT NULL DEFAULT 0,"
    " UNIQUE (uid, kind, ceiling, name, id));"
    "CREATE TABLE holder (name TEXT PRIMARY KEY, seen INTEGER NOT NULL) WITHOUT ROWID;",

    "ALTER TABLE sandbox ADD one_per_session INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE sandbox ADD idle INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE sandbox ADD used INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE sandbox ADD span INTEGER NOT NULL DEFAULT 0;"
    "CREATE TABLE sandbox_time ("
    " uid INTEGER NOT NULL, kind TEXT NOT NULL, ceiling INTEGER NOT NULL, name TEXT NOT NULL,"
    " grant_name TEXT NOT NULL, span INTEGER NOT NULL, ended INTEGER NOT NULL, spent INTEGER NOT NULL,"
    " PRIMARY KEY (uid, kind, ceiling, name, grant_name, span, ended)) WITHOUT ROWID;",
};

const struct database_kind state_schema = {
    .file = "state.db",
    .name = "state",
    .migrations = migrations,
    .version = ARRAY_SIZE(migrations),
    .after_damage = "counters start again from zero",
    .while_failing = "calls that need a stored counter are refused until that is fixed",
};
