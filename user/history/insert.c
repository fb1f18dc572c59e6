/* Turns the records of the audit log into rows of the history. */
#include "audit/carry_over.h"
#include "history/tables.h"

enum {
    LONGEST_COMMAND = 128,
    LONGEST_MESSAGE = 1024,
    MAX_SOURCES_OF_USER = 4096, /* every search reads all sources, and a client chooses the names in them */
};

#define OTHER_NAMES "(all others)"

/* The user, server, grant and tool that a call belongs to. */
struct origin {
    int64_t owner;
    int64_t uid;
    char *namespace; /* this and the other texts may be NULL */
    char *server;
    char *grant;
    char *tool;
    bool observe;
};

static void origin_release(struct origin *origin)
{
    free(origin->namespace);
    free(origin->server);
    free(origin->grant);
    free(origin->tool);
}

static void set_text(char **text, char *newer)
{
    if (!newer)
        return;
    free(*text);
    *text = newer;
}

static char *copy_column(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);

    return text ? memory_copy(text) : NULL;
}

static int take_session(sqlite3_stmt *row, void *context)
{
    struct origin *origin = context;

    origin->owner = sqlite3_column_int64(row, 0);
    origin->uid = sqlite3_column_int64(row, 1);
    set_text(&origin->namespace, copy_column(row, 2));
    set_text(&origin->server, copy_column(row, 3));
    set_text(&origin->grant, copy_column(row, 4));
    origin->observe = sqlite3_column_int(row, 5);
    return 0;
}

/* Takes what the record says over what the start of its session has said, which the log may have lost. */
static int read_origin(struct database *database, const struct record *record, struct origin *origin)
{
    *origin = (struct origin){.owner = PAST_CALL_NO_USER, .uid = PAST_CALL_NO_USER};

    int r = database_run(database,
                         "SELECT owner, uid, namespace, server, grantee, observe FROM sessions WHERE id = ?",
                         DATABASE_VALUES(DATABASE_TEXT(record->session)), take_session, origin);

    if (record_is(record, "call.end") || record_is(record, "session.start"))
        origin->uid = record_integer(record, "uid", origin->uid);
    origin->owner = record_integer(record, AUDIT_OWNER_KEY,
                                   origin->owner == PAST_CALL_NO_USER ? origin->uid : origin->owner);
    set_text(&origin->namespace, past_call_text(record, "namespace", PAST_CALL_LONGEST_NAME));
    set_text(&origin->server, past_call_text(record, "name", PAST_CALL_LONGEST_NAME));
    set_text(&origin->grant, past_call_text(record, "grant", PAST_CALL_LONGEST_NAME));
    origin->tool = past_call_text(record, "tool", PAST_CALL_LONGEST_NAME);
    return r;
}

#define SOURCE_VALUES(origin, ...) \
    DATABASE_VALUES(DATABASE_INTEGER((origin)->owner), DATABASE_INTEGER((origin)->uid), \
                    DATABASE_TEXT((origin)->server ?: ""), DATABASE_TEXT((origin)->tool ?: ""), \
                    ##__VA_ARGS__)

static int look_up_source(struct database *database, const struct origin *origin, int64_t *source)
{
    *source = 0;
    return database_integer(
        database, "SELECT number FROM sources WHERE owner = ? AND uid = ? AND server = ? AND tool = ?",
        SOURCE_VALUES(origin), source);
}

static int find_source(struct database *database, const struct origin *origin, int64_t *source)
{
    struct origin others = {origin->owner, origin->uid, origin->namespace, OTHER_NAMES, .tool = OTHER_NAMES};
    int64_t count = 0;
    int r = look_up_source(database, origin, source);

    if (r == 0 && !*source)
        r = database_integer(database, "SELECT count(*) FROM sources WHERE owner = ?",
                             DATABASE_VALUES(DATABASE_INTEGER(origin->owner)), &count);
    if (count >= MAX_SOURCES_OF_USER) {
        origin = &others;
        r = look_up_source(database, origin, source);
    }
    if (r < 0 || *source)
        return r;

    CLEANUP(freep) char *user = past_call_user_name(origin->owner, origin->namespace);

    return database_integer(
        database,
        "INSERT INTO sources (owner, uid, server, tool, user) VALUES (?, ?, ?, ?, ?) RETURNING number",
        SOURCE_VALUES(origin, DATABASE_TEXT(user)), source);
}

static int start_session(struct database *database, const struct record *record)
{
    CLEANUP(origin_release) struct origin origin;

    return read_origin(database, record, &origin)
               ?: database_run(database, "INSERT OR IGNORE INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?)",
                               DATABASE_VALUES(
                                   DATABASE_TEXT(record->session), DATABASE_INTEGER(origin.owner),
                                   DATABASE_INTEGER(origin.uid), DATABASE_TEXT(origin.namespace),
                                   DATABASE_TEXT(origin.server ?: ""), DATABASE_TEXT(origin.grant),
                                   DATABASE_INTEGER(json_type(record_get(record, "observe")) == JSON_TRUE)),
                               NULL, NULL);
}

static int end_session(struct database *database, const struct record *record)
{
    return database_run(database, "DELETE FROM sessions WHERE id = ?",
                        DATABASE_VALUES(DATABASE_TEXT(record->session)), NULL, NULL);
}

/* A call that was held starts a second time, and may be denied then. */
static int start_call(struct database *database, const struct record *record)
{
    CLEANUP(origin_release) struct origin origin;
    CLEANUP(freep) char *rule = past_call_text(record, "rule", PAST_CALL_LONGEST_NAME);
    CLEANUP(freep) char *pod = past_call_text(record, "pod", PAST_CALL_LONGEST_NAME);
    int64_t source = 0;
    int r = read_origin(database, record, &origin) ?: find_source(database, &origin, &source);

    return r
               ?: database_run(database,
                               "INSERT INTO calls (id, source, state, started, ended, grantee, pod, rule)"
                               " VALUES (?1, ?2, ?3, ?4, iif(?3, ?4, NULL), ?5, ?6, ?7)"
                               " ON CONFLICT (id) DO UPDATE SET state = ?3, ended = iif(?3, ?4, NULL),"
                               " rule = coalesce(?7, rule) WHERE ended IS NULL",
                               DATABASE_VALUES(DATABASE_TEXT(record->call), DATABASE_INTEGER(source),
                                               DATABASE_INTEGER(past_state_after(record, origin.observe)),
                                               DATABASE_INTEGER(record->time), DATABASE_TEXT(origin.grant),
                                               DATABASE_TEXT(pod), DATABASE_TEXT(rule)),
                               NULL, NULL);
}

/* The row of a call whose start has been lost, or has expired, is made here. */
static int end_call(struct database *database, const struct record *record)
{
    CLEANUP(origin_release) struct origin origin;
    struct past_usage usage = past_usage_read(record);
    int64_t duration_ms = record_integer(record, "duration_ms", 0);
    int64_t source = 0;
    int r = read_origin(database, record, &origin) ?: find_source(database, &origin, &source);

    /* The `call.end` of an early release names no tool, and then the source of its start stays. */
    return r
               ?: database_run(
                      database,
                      "INSERT INTO calls (id, source, state, started, ended, duration_ms, cpu_ms, "
                      "peak_processes,"
                      " peak_memory_bytes, disk_write_bytes, grantee)"
                      " VALUES (?1, ?2, ?3, max(1, ?4 - ?5), ?4, ?5, ?6, ?7, ?8, ?9, ?10)"
                      " ON CONFLICT (id) DO UPDATE SET source = iif(?11, ?2, source), state = ?3, ended = ?4,"
                      " duration_ms = ?5, cpu_ms = ?6, peak_processes = ?7, peak_memory_bytes = ?8,"
                      " disk_write_bytes = ?9 WHERE ended IS NULL",
                      DATABASE_VALUES(DATABASE_TEXT(record->call), DATABASE_INTEGER(source),
                                      DATABASE_INTEGER(past_state_after(record, false)),
                                      DATABASE_INTEGER(record->time), DATABASE_INTEGER(duration_ms),
                                      DATABASE_INTEGER(usage.cpu_ms), DATABASE_INTEGER(usage.peak_processes),
                                      DATABASE_INTEGER(usage.peak_memory_bytes),
                                      DATABASE_INTEGER(usage.disk_write_bytes), DATABASE_TEXT(origin.grant),
                                      DATABASE_INTEGER(origin.tool != NULL)),
                      NULL, NULL);
}

static int note_approval(struct database *database, const struct record *record)
{
    CLEANUP(freep) char *outcome = past_call_text(record, "outcome", PAST_CALL_LONGEST_NAME);
    CLEANUP(freep) char *reason = past_call_text(record, "reason", LONGEST_MESSAGE);

    return database_run(
        database,
        "UPDATE calls SET state = ?2, ended = iif(?2, ?3, NULL), approval = ?4,"
        " decider = nullif(?5, -1), reason = ?6 WHERE id = ?1 AND ended IS NULL",
        DATABASE_VALUES(DATABASE_TEXT(record->call), DATABASE_INTEGER(past_state_after(record, false)),
                        DATABASE_INTEGER(record->time), DATABASE_TEXT(outcome),
                        DATABASE_INTEGER(record_integer(record, "uid", -1)), DATABASE_TEXT(reason)),
        NULL, NULL);
}

static int note_command(struct database *database, const struct record *record)
{
    CLEANUP(buffer_release) struct buffer command = {0};
    struct json argv = record_get(record, "argv");

    for (struct json word = {0}; command.length < LONGEST_COMMAND && json_next_item(argv, &word);) {
        buffer_add_text(&command, command.length ? " " : "");
        (void)json_string(word, &command);
    }
    if (!command.length)
        return 0;
    buffer_resize(&command, text_fit(command.data, command.length, LONGEST_COMMAND));
    return database_run(database, "UPDATE calls SET command = ?2 WHERE id = ?1 AND command IS NULL",
                        DATABASE_VALUES(DATABASE_TEXT(record->call), DATABASE_TEXT(command.data)), NULL,
                        NULL);
}

/* The limit that stops a call replaces one that only refused it something, or was observed. */
static int note_limit(struct database *database, const struct record *record)
{
    CLEANUP(freep) char *key = past_call_text(record, "limit", PAST_CALL_LONGEST_NAME);
    CLEANUP(freep) char *message = past_call_text(record, "message", LONGEST_MESSAGE);

    return database_run(
        database, "UPDATE calls SET limit_key = ?2, message = ?3 WHERE id = ?1 AND (limit_key IS NULL OR ?4)",
        DATABASE_VALUES(DATABASE_TEXT(record->call), DATABASE_TEXT(key), DATABASE_TEXT(message),
                        DATABASE_INTEGER(record_says(record, "action", "kill"))),
        NULL, NULL);
}

/* With neither a call nor a job, it is the kill of a whole session. */
static int note_kill(struct database *database, const struct record *record)
{
    if (!*record->call && json_type(record_get(record, "job")) == JSON_STRING)
        return 0;
    return database_run(database,
                        *record->call ? "UPDATE calls SET killer = nullif(?2, -1) WHERE id = ?1"
                                      : "UPDATE calls SET killer = nullif(?2, -1)"
                                        " WHERE id > ?1 || '-' AND id < ?1 || '.' AND ended IS NULL",
                        DATABASE_VALUES(DATABASE_TEXT(*record->call ? record->call : record->session),
                                        DATABASE_INTEGER(record_integer(record, "uid", -1))),
                        NULL, NULL);
}

/* A second create of a live sandbox comes from a second policy that describes it. */
static int create_sandbox(struct database *database, const struct record *record)
{
    CLEANUP(origin_release) struct origin origin;
    CLEANUP(freep) char *key = past_call_sandbox_key(record);
    int64_t source = 0;
    int r = read_origin(database, record, &origin)
                ?: database_integer(database, "SELECT source FROM calls WHERE id = ?",
                                    DATABASE_VALUES(DATABASE_TEXT(record->call)), &source);

    if (r == 0 && !source)
        r = find_source(database, &origin, &source);
    return r
               ?: database_run(database,
                               "INSERT OR IGNORE INTO sandboxes (key, created, source) SELECT ?1, ?2, ?3"
                               " WHERE NOT EXISTS (SELECT 1 FROM sandboxes"
                               "  WHERE key = ?1 AND (destroyed IS NULL OR destroyed > ?2))",
                               DATABASE_VALUES(DATABASE_TEXT(key), DATABASE_INTEGER(record->time),
                                               DATABASE_INTEGER(source)),
                               NULL, NULL);
}

static int destroy_sandbox(struct database *database, const struct record *record)
{
    CLEANUP(freep) char *key = past_call_sandbox_key(record);

    return database_run(
        database,
        "UPDATE sandboxes SET destroyed = max(created, ?2) WHERE key = ?1 AND destroyed IS NULL"
        " AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE key = ?1 AND destroyed >= ?2)",
        DATABASE_VALUES(DATABASE_TEXT(key), DATABASE_INTEGER(record->time)), NULL, NULL);
}

int history_insert_record(struct database *database, const struct record *record, int64_t oldest)
{
    static const struct {
        const char *event;
        int (*add)(struct database *database, const struct record *record);
        bool is_of_call;
    } adders[] = {
        {"process.exec", note_command, true},
        {"call.start", start_call, true},
        {"call.end", end_call, true},
        {"approval", note_approval, true},
        {"limit", note_limit, true},
        {"kill", note_kill, false},
        {"session.start", start_session, false},
        {"session.end", end_session, false},
        {"sandbox.create", create_sandbox, false},
        {"sandbox.destroy", destroy_sandbox, false},
    };

    for (size_t i = 0; i < ARRAY_SIZE(adders); i++) {
        if (record_is(record, adders[i].event))
            return adders[i].is_of_call && (!*record->call || record->time < oldest)
                       ? 0
                       : adders[i].add(database, record);
    }
    return 0;
}
