/* The tables of history.db, and the work on them. All of it runs inside a transaction. */
#pragma once

#include "history/index.h"
#include "state/database.h"

/* The index `calls_by_source` has the time last. A query can use the time only if it names every state. */
#define EVERY_STATE "(0, 1, 2, 3, 4, 5, 6)"
#define EVERY_STATE_AS_ROWS "(VALUES (0), (1), (2), (3), (4), (5), (6))"

extern const struct database_kind history_database;

/* A record that is already in the tables changes nothing. A call before `oldest` is left out. */
int history_insert_record(struct database *database, const struct record *record, int64_t oldest);

/* Each removes some calls, and sets `more` if it must be called again. */
int history_expire_by_age(struct database *database, int64_t oldest, bool *more);
int history_expire_by_size(struct database *database, int64_t size, bool *more);

/* The sources that a query's viewer may see, with HISTORY_VALUES() as its first parameters. */
#define VISIBLE_SOURCES "FROM sources WHERE ?1 IN (0, owner, uid)"
/* Those of them that the query chooses. */
#define CHOSEN_SOURCES \
    VISIBLE_SOURCES " AND ?2 IN ('', user, CAST(owner AS TEXT)) AND ?3 IN ('', server) AND ?4 IN ('', tool)"
#define HISTORY_VALUES(query, ...) \
    DATABASE_VALUES(DATABASE_INTEGER((query)->viewer), DATABASE_TEXT((query)->user), \
                    DATABASE_TEXT((query)->server), DATABASE_TEXT((query)->tool), ##__VA_ARGS__)

/* When the viewer's oldest call began, or 0. */
int history_find_beginning(struct database *database, const struct history_query *query, int64_t *time);
/* Each adds members to `answer`. The second adds none if the viewer has no such call. */
int history_search(struct database *database, const struct history_query *query, cJSON *answer);
int history_find_call(struct database *database, const struct history_query *query, cJSON *answer);
int history_sum(struct database *database, const struct history_query *query, struct report *report);
