#include "history/index.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "audit/reader.h"
#include "base/clock.h"
#include "history/tables.h"
#include "protocol/fields.h"

enum {
    EXPIRY_PERIOD_MS = 60 * 1000,
    RECORDS_BETWEEN_CLOCKS = 64,
    RESERVED_BYTES = 64 << 20, /* of the file system, for the counters that are stored beside the history */
};

struct history_index {
    char *directory;
    char *log_path;
    struct history_retention retention;
    struct database *database;      /* NULL until it has been opened */
    struct audit_reader *reader;    /* NULL until it has been opened, and after a failure */
    struct audit_position position; /* as it was last stored */
    int64_t expired_at;             /* when no call was too old, by the wall clock */
    bool failing;                   /* for a cause that is not the database's */
};

struct history_index *history_index_new(const char *directory, const char *log_path,
                                        struct history_retention retention)
{
    struct history_index *index = memory_new(1, sizeof(*index));

    *index = (struct history_index){memory_copy(directory), memory_copy(log_path), .retention = retention};
    return index;
}

void history_index_free(struct history_index *index)
{
    if (!index)
        return;
    audit_reader_free(index->reader);
    database_free(index->database);
    free(index->directory);
    free(index->log_path);
    free(index);
}

struct update {
    struct history_index *index;
    int64_t now;
    int64_t deadline; /* monotonic */
    bool more;
    bool has_expired;
    int read_result; /* a failure to read the log leaves what has been read in the history */
    struct error read_error;
};

static int take_position(sqlite3_stmt *row, void *context)
{
    struct audit_position *position = context;
    const void *head = sqlite3_column_blob(row, 0);

    position->head.length = MIN((size_t)sqlite3_column_bytes(row, 0), sizeof(position->head.bytes));
    if (head)
        memcpy(position->head.bytes, head, position->head.length);
    position->lines = (uint64_t)sqlite3_column_int64(row, 1);
    return 0;
}

/* It differs from the reader's if the file has been deleted, or replaced as corrupt. */
static int read_stored_position(const struct history_index *index, struct audit_position *position)
{
    *position = (struct audit_position){0};
    return database_run(index->database, "SELECT head, lines FROM position", NULL, take_position, position);
}

static int place_reader(struct update *update)
{
    struct history_index *index = update->index;
    struct audit_position stored;
    int r = read_stored_position(index, &stored);

    if (r < 0 || (index->reader && audit_position_equal(&stored, &index->position)))
        return r;
    audit_reader_free(TAKE(index->reader));
    index->position = stored;
    update->read_result = audit_reader_open(index->log_path, AUDIT_FOLLOW | AUDIT_QUIET | AUDIT_NO_STREAM,
                                            NULL, 0, &index->reader, &update->read_error);
    if (index->reader)
        audit_reader_seek(index->reader, &stored);
    /* A log that has been moved away comes back with the next line. */
    if (update->read_result == -ENOENT)
        update->read_result = 0;
    return 0;
}

static int read_log(struct update *update)
{
    struct history_index *index = update->index;
    struct audit_position position;
    struct record record;
    uint64_t gaps = audit_reader_gaps(index->reader);
    int r = 0;

    for (size_t count = 1; r == 0; count++) {
        update->read_result = audit_reader_next(index->reader, &record, &update->read_error);
        if (update->read_result <= 0)
            break;
        r = history_insert_record(index->database, &record, update->now - index->retention.age_ms);
        if (count % RECORDS_BETWEEN_CLOCKS == 0 && clock_monotonic() >= update->deadline)
            break;
    }
    if (audit_reader_gaps(index->reader) > gaps)
        log_notice("the history of calls: " AUDIT_GAP_TEXT);
    update->more = update->read_result > 0;
    if (r < 0 || !audit_reader_tell(index->reader, &position) ||
        audit_position_equal(&position, &index->position))
        return r;
    index->position = position;
    return database_run(index->database, "UPDATE position SET head = ?, lines = ?",
                        DATABASE_VALUES(DATABASE_BLOB(position.head.bytes, position.head.length),
                                        DATABASE_INTEGER(position.lines)),
                        NULL, NULL);
}

/* A small file system keeps a tenth of itself free instead. */
static int check_room(const struct history_index *index, struct error *error)
{
    struct statvfs status;

    if (statvfs(index->directory, &status) == 0 &&
        status.f_bavail < MIN(RESERVED_BYTES / status.f_frsize, status.f_blocks / 10))
        return error_set(error, -ENOSPC, "the history in %s stands still, because that disk is nearly full",
                         index->directory);
    return 0;
}

static int apply_update(void *context)
{
    struct update *update = context;
    struct history_index *index = update->index;
    bool is_too_old = false;
    int r = history_expire_by_size(index->database, index->retention.size, &update->more);

    if (r == 0 && llabs(update->now - index->expired_at) >= EXPIRY_PERIOD_MS) {
        r = history_expire_by_age(index->database, update->now - index->retention.age_ms, &is_too_old);
        update->has_expired = !is_too_old;
    }
    update->more |= is_too_old;
    if (r < 0 || update->more)
        return r;
    update->read_result = check_room(index, &update->read_error);
    if (update->read_result < 0)
        return 0;
    r = place_reader(update);
    if (r == 0 && index->reader)
        r = read_log(update);
    if (r == 0 && !update->more)
        r = history_expire_by_size(index->database, index->retention.size, &update->more);
    /* A transaction that fails is undone, so its lines must be read again. */
    if (r < 0)
        audit_reader_free(TAKE(index->reader));
    return r;
}

static int open_database(struct history_index *index, struct error *error)
{
    return index->database ? 0
                           : database_open_kind(&history_database, index->directory, &index->database, error);
}

static int note_result(struct history_index *index, int r, const struct error *error)
{
    if (r < 0 && !index->failing)
        log_notice("%s; %s", error->text, history_database.while_failing);
    index->failing = r < 0;
    return r;
}

int history_index_update(struct history_index *index, int64_t now, int64_t work_ms, struct error *error)
{
    struct update update = {index, now, .deadline = clock_monotonic() + work_ms};
    int r = open_database(index, error);

    if (r < 0)
        return note_result(index, r, error);
    r = database_transact(index->database, apply_update, &update, error);
    if (r < 0 || update.read_result < 0)
        audit_reader_free(TAKE(index->reader));
    if (r < 0)
        return r;
    if (update.has_expired)
        index->expired_at = now;
    if (update.read_result < 0)
        *error = update.read_error;
    return note_result(index, MIN(update.read_result, 0), error) ?: update.more;
}

struct answering {
    struct history_index *index;
    const struct history_query *query;
    int64_t now;
    cJSON *answer;
    bool is_behind;
};

static int answer_report(struct answering *answering)
{
    const struct history_query *query = answering->query;
    CLEANUP(report_release)
    struct report report = {query->by, query->since, MIN(query->until ?: INT64_MAX, answering->now),
                            .step_ms = query->step_ms};

    if (report.step_ms &&
        (report.since > report.until || (report.until - report.since) / report.step_ms >= REPORT_MAX_STEPS))
        report.step_ms = 0;

    int r = history_sum(answering->index->database, query, &report);

    answering->answer = report_describe(&report);
    return r;
}

static int find_answer(void *context)
{
    struct answering *answering = context;
    const struct history_query *query = answering->query;
    struct database *database = answering->index->database;
    struct audit_position stored;
    int r = read_stored_position(answering->index, &stored);

    if (r < 0)
        return r;
    answering->is_behind =
        answering->index->reader && !audit_position_equal(&stored, &answering->index->position);
    cJSON_Delete(TAKE(answering->answer));
    if (query->question == HISTORY_REPORT)
        return answer_report(answering);
    answering->answer = cJSON_CreateObject();
    if (query->question == HISTORY_CALL)
        return history_find_call(database, query, answering->answer);
    fields_add_integer(answering->answer, "kept_ms", answering->index->retention.age_ms);
    fields_add_integer(answering->answer, "kept_bytes", answering->index->retention.size);
    return history_search(database, query, answering->answer);
}

int history_index_answer(struct history_index *index, const struct history_query *query, int64_t now,
                         cJSON **answer, struct error *error)
{
    struct answering answering = {index, query, .now = now};
    int r = open_database(index, error) ?: database_transact(index->database, find_answer, &answering, error);

    if (r < 0 || !cJSON_GetArraySize(answering.answer))
        cJSON_Delete(TAKE(answering.answer));
    *answer = answering.answer;
    return r ?: answering.is_behind;
}
