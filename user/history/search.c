/* Finds calls in the history. user/daemon/dashboard/page/api.js has the types of the answers. */
#include "history/tables.h"
#include "protocol/fields.h"

enum {
    MAX_CHOICES = 200,
};

/* Each column becomes the member of that name. */
#define SELECT_CALLS \
    "SELECT id, state, owner AS uid, user, server AS name, tool, grantee AS \"grant\", pod, started AS " \
    "date," \
    " ended, duration_ms, cpu_ms, peak_processes, peak_memory_bytes, disk_write_bytes, rule, command," \
    " approval, decider, reason, limit_key AS \"limit\", message, killer" \
    " FROM calls CROSS JOIN sources ON sources.number = source WHERE "
#define NEWEST_FIRST " ORDER BY started DESC, calls.number DESC"

/* These have the parameters of SEARCH_VALUES(). The id of a call is that of its session, a dash and a number.
 */
#define IN_PERIOD " AND started BETWEEN ?6 AND ?7"
#define STATES "(SELECT column1 FROM " EVERY_STATE_AS_ROWS " WHERE ?5 IN (-1, column1))"
#define MATCHES \
    "FROM calls INDEXED BY calls_by_source WHERE source IN (SELECT number " CHOSEN_SOURCES ")" \
    " AND state IN " STATES IN_PERIOD
#define MATCHES_OF_SESSION \
    "FROM calls WHERE id > ?8 || '-' AND id < ?8 || '.' AND +source IN (SELECT number " CHOSEN_SOURCES ")" \
    " AND ?5 IN (-1, state)" IN_PERIOD
#define PAGE(matches) \
    SELECT_CALLS "calls.number IN (SELECT number " matches " AND (started < ?7 OR number < ?9)" NEWEST_FIRST \
                 " LIMIT ?10)" NEWEST_FIRST
#define SEARCH_VALUES(query, state, until, ...) \
    HISTORY_VALUES(query, DATABASE_INTEGER(state), DATABASE_INTEGER((query)->since), \
                   DATABASE_INTEGER(until), DATABASE_TEXT((query)->session), ##__VA_ARGS__)

static int describe_call(sqlite3_stmt *row, void *call)
{
    for (int i = 0; i < sqlite3_column_count(row); i++) {
        const char *name = sqlite3_column_name(row, i);
        int64_t number = sqlite3_column_type(row, i) == SQLITE_INTEGER ? sqlite3_column_int64(row, i) : 0;

        if (text_equal(name, "state"))
            cJSON_AddStringToObject(call, name, past_state_name((enum past_state)number));
        else if (sqlite3_column_type(row, i) == SQLITE_INTEGER)
            cJSON_AddNumberToObject(call, name, (double)number);
        else if (sqlite3_column_type(row, i) == SQLITE_TEXT)
            cJSON_AddStringToObject(call, name, (const char *)sqlite3_column_text(row, i));
        else
            cJSON_AddNullToObject(call, name);
    }
    return 0;
}

static int add_call(sqlite3_stmt *row, void *calls)
{
    cJSON *call = cJSON_CreateObject();

    cJSON_AddItemToArray(calls, call);
    return describe_call(row, call);
}

int history_find_call(struct database *database, const struct history_query *query, cJSON *answer)
{
    return database_run(database, SELECT_CALLS "id = ?2 AND ?1 IN (0, owner, uid)",
                        DATABASE_VALUES(DATABASE_INTEGER(query->viewer), DATABASE_TEXT(query->call)),
                        describe_call, answer);
}

int history_find_beginning(struct database *database, const struct history_query *query, int64_t *time)
{
    *time = 0;
    return database_integer(database,
                            "SELECT started FROM calls WHERE source IN (SELECT number " VISIBLE_SOURCES ")"
                            " AND state IN " EVERY_STATE " ORDER BY started LIMIT 1",
                            HISTORY_VALUES(query), time);
}

static int add_choice(sqlite3_stmt *row, void *choices)
{
    cJSON_AddItemToArray(choices, cJSON_CreateString((const char *)sqlite3_column_text(row, 0) ?: ""));
    return 0;
}

/* The names that a viewer can search by. */
static int add_choices(struct database *database, const struct history_query *query, cJSON *answer)
{
#define CHOICES(column) \
    { \
#column "s", \
            "SELECT DISTINCT " #column " " VISIBLE_SOURCES " AND " #column " != '' ORDER BY 1 LIMIT ?2" \
    }
    static const char *const lists[][2] = {CHOICES(user), CHOICES(server), CHOICES(tool)};
    int r = 0;

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(lists); i++)
        r = database_run(database, lists[i][1],
                         DATABASE_VALUES(DATABASE_INTEGER(query->viewer), DATABASE_INTEGER(MAX_CHOICES)),
                         add_choice, cJSON_AddArrayToObject(answer, lists[i][0]));
    return r;
}

/* The page has the calls that began before `started`, and those that began then and have a lower number. */
struct page_start {
    int64_t started;
    int64_t number;
};

static int take_page_start(sqlite3_stmt *row, void *start)
{
    *(struct page_start *)start =
        (struct page_start){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
    return 0;
}

int history_search(struct database *database, const struct history_query *query, cJSON *answer)
{
    int64_t state = *query->state ? (int64_t)past_state_find(query->state) : -1;
    int64_t until = query->until ?: INT64_MAX;
    /* If the last call of the page before has expired, so have the older ones. */
    struct page_start start = {*query->call ? -1 : until, INT64_MAX};
    cJSON *calls = cJSON_AddArrayToObject(answer, "calls");
    int64_t begins = 0;
    int64_t total = 0;
    int r = database_run(
        database,
        "SELECT started, number FROM calls WHERE id = ?2 AND started <= ?3"
        " AND source IN (SELECT number " VISIBLE_SOURCES ")",
        DATABASE_VALUES(DATABASE_INTEGER(query->viewer), DATABASE_TEXT(query->call), DATABASE_INTEGER(until)),
        take_page_start, &start);

    r = r
            ?: database_integer(database,
                                *query->session ? "SELECT count(*) " MATCHES_OF_SESSION
                                                : "SELECT count(*) " MATCHES,
                                SEARCH_VALUES(query, state, until), &total);
    r = r
            ?: database_run(database, *query->session ? PAGE(MATCHES_OF_SESSION) : PAGE(MATCHES),
                            SEARCH_VALUES(query, state, start.started, DATABASE_INTEGER(start.number),
                                          DATABASE_INTEGER(HISTORY_PAGE_CALLS + 1)),
                            add_call, calls);
    r = r ?: history_find_beginning(database, query, &begins);
    fields_add_flag(answer, "has_older", cJSON_GetArraySize(calls) > HISTORY_PAGE_CALLS);
    cJSON_DeleteItemFromArray(calls, HISTORY_PAGE_CALLS);
    fields_add_integer(answer, "total", total);
    fields_add_integer(answer, "begins", begins);
    return r ?: add_choices(database, query, answer);
}
