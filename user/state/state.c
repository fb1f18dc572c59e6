#include "state/state.h"

#include <string.h>

#include "state/internal.h"

int state_open(const char *directory, bool keeps_sessions, struct state **opened, struct error *error)
{
    struct database *database = NULL;
    int r = directory ? database_open(directory, &database, error) : 0;

    if (r < 0)
        return r;
    *opened = memory_new(1, sizeof(**opened));
    **opened = (struct state){database, counters_new(), database && keeps_sessions, .pruned = 0};
    return 0;
}

void state_free(struct state *state)
{
    if (!state)
        return;
    database_free(state->database);
    counters_free(state->memory);
    refunds_release(&state->refunds);
    table_release(&state->overdue_locks, NULL);
    free(state);
}

char *state_session_owner(const char *session)
{
    return memory_format("session %s", session);
}

struct purge {
    struct database *database;
    struct buffer sessions; /* each id ends with a NUL */
    bool (*is_live)(const char *session, void *context);
    void *context;
};

static int purge_add(sqlite3_stmt *row, void *context)
{
    struct purge *purge = context;
    const char *session = (const char *)sqlite3_column_text(row, 0);

    if (session && !purge->is_live(session, purge->context))
        buffer_add(&purge->sessions, session, strlen(session) + 1);
    return 0;
}

static int purge_transact(void *context)
{
    struct purge *purge = context;
    int r = 0;

    if (purge->is_live)
        r = database_run(purge->database,
                         "SELECT session FROM counter WHERE session IS NOT NULL"
                         " UNION SELECT session FROM receipt",
                         NULL, purge_add, purge);
    for (size_t at = 0; r == 0 && at < purge->sessions.length; at += strlen(purge->sessions.data + at) + 1) {
        const struct database_value *values = DATABASE_VALUES(DATABASE_TEXT(purge->sessions.data + at));

        r = database_run(purge->database, "DELETE FROM counter WHERE session = ?", values, NULL, NULL);
        if (r == 0)
            r = database_run(purge->database, "DELETE FROM receipt WHERE session = ?", values, NULL, NULL);
    }
    return r;
}

/* Rows that an outage keeps this from deleting go when they expire, or when the next daemon prunes. */
static void purge_run(struct state *state, struct purge *purge)
{
    struct error reported;

    purge->database = state->database;
    if (state->keeps_sessions)
        (void)database_transact(state->database, purge_transact, purge, &reported);
    buffer_release(&purge->sessions);
}

void state_forget_session(struct state *state, const char *session)
{
    if (!state)
        return;

    CLEANUP(freep) char *owner = state_session_owner(session);
    struct purge purge = {0};

    counters_forget(state->memory, owner);
    refunds_forget(&state->refunds, session);
    buffer_add(&purge.sessions, session, strlen(session) + 1);
    purge_run(state, &purge);
}

void state_prune_sessions(struct state *state, bool (*is_live)(const char *session, void *context),
                          void *context)
{
    purge_run(state, &(struct purge){.is_live = is_live, .context = context});
}

void state_use_redis(struct state *state, struct redis *redis)
{
    state->redis = redis;
}

struct database *state_database(const struct state *state)
{
    return state->database;
}
