/* An SQLite file in the state directory, such as state.db: its schema, its transactions, and what happens
 * when it is damaged. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum {
    DATABASE_TIMEOUT_MS = 500, /* how long a transaction waits for another daemon's */
};

struct database;

struct database_kind {
    const char *file;
    const char *name; /* in messages */
    /* Each turns a file of the version that is its index into one of the next. */
    const char *const *migrations;
    int version;              /* the number of migrations, and the user_version of a file that has had all */
    int cache_kib;            /* of pages in memory; 0 leaves SQLite's 2,000 KiB */
    const char *after_damage; /* this and the next end a message, and say what follows for the user */
    const char *while_failing;
};

/* If the storage is busy or failing, this reports that on stderr and still succeeds. Each transaction then
 * tries it again. */
int database_open_kind(const struct database_kind *kind, const char *directory, struct database **opened,
                       struct error *error);
/* The same for state.db. */
int database_open(const char *directory, struct database **opened, struct error *error);
/* Opens a database that has no file, and that no other process shares. */
int database_open_memory(const struct database_kind *kind, struct database **opened, struct error *error);
void database_free(struct database *database);
/* A new descriptor of its directory, or -1 with errno set. */
int database_open_directory(const struct database *database);

/* Runs `work` as the only writer, and commits if it returns 0. If the file proves corrupt (-EUCLEAN), it is
 * set aside and `work` runs again on a new one. An outage is reported on stderr once. */
int database_transact(struct database *database, int (*work)(void *context), void *context,
                      struct error *error);
/* Runs `work`, which may only read, even if the disk is full or another program has the write lock. If the
 * file has no tables yet, this returns 0 and runs nothing. A failure is not reported. */
int database_read(struct database *database, int (*work)(void *context), void *context);

/* Call the remaining functions only from `work`. */

/* How many milliseconds this transaction waited to begin. */
int64_t database_waited(const struct database *database);

struct database_value {
    int type;       /* SQLITE_INTEGER, SQLITE_TEXT (NULL if `bytes` is) or SQLITE_BLOB; 0 ends a list */
    int64_t number; /* or a blob's size */
    const void *bytes;
};

#define DATABASE_INTEGER(value) \
    { \
        SQLITE_INTEGER, (int64_t)(value), NULL \
    }
#define DATABASE_TEXT(text) \
    { \
        SQLITE_TEXT, 0, text \
    }
#define DATABASE_BLOB(bytes, size) \
    { \
        SQLITE_BLOB, (int64_t)(size), bytes \
    }
#define DATABASE_VALUES(...) ((const struct database_value[]){__VA_ARGS__, {0}})

/* Runs one statement, which is compiled once, and hands each row to `on_row` until that fails. `values` and
 * `on_row` may be NULL. Values past its last parameter are ignored. */
int database_run(struct database *database, const char *sql, const struct database_value *values,
                 int (*on_row)(sqlite3_stmt *row, void *context), void *context);
/* The same for a query that gives one integer. */
int database_integer(struct database *database, const char *sql, const struct database_value *values,
                     int64_t *result);
