#include "daemon/report/log_query.h"

#include <errno.h>

#include "audit/reader.h"
#include "base/io/worker.h"
#include "base/lru_cache.h"
#include "protocol/fields.h"

enum {
    MAX_EXCERPTS_OF_USER = 8,
    BATCH_SIZE = 256 << 10, /* escaping at most doubles it, so it fits in a message */
    STRIDE = 2 << 20,       /* of the log, after which another reader has its turn */
    LRU_CACHE_SIZE = 2 << 20,
};

struct log_query {
    struct connection *_Atomic connection; /* NULL once it has gone */
    bool busy;                             /* then all that follows is the thread's */
    char *path;
    uid_t uid;
    bool sees_all;
    bool follow;
    struct audit_reader *reader;
    struct lru_cache sessions; /* the user's */
    struct buffer lines;
    int result; /* of the last read */
    struct error error;
};

static void log_query_free(struct log_query *log_query)
{
    audit_reader_free(log_query->reader);
    lru_cache_release(&log_query->sessions);
    buffer_release(&log_query->lines);
    free(log_query->path);
    free(log_query);
}

void log_query_forget(struct connection *connection)
{
    struct log_query *log_query = TAKE(connection->log_query);

    if (log_query && log_query->busy)
        log_query->connection = NULL;
    else if (log_query)
        log_query_free(log_query);
}

/* A line whose owner is not known is nobody's. That events were lost concerns everyone. */
static bool is_visible(struct log_query *log_query, const struct audit_line *entry)
{
    if (log_query->sees_all)
        return true;
    if (!*entry->session)
        return entry_is(entry, "lost");
    if (entry_is(entry, "session.start") && record_integer(entry, "uid", -1) == log_query->uid)
        (void)lru_cache_put(&log_query->sessions, entry->session, 0);
    return lru_cache_get(&log_query->sessions, entry->session);
}

static void read_batch(void *task)
{
    struct log_query *log_query = task;
    unsigned flags = AUDIT_QUIET | AUDIT_NO_STREAM | (log_query->follow ? AUDIT_FOLLOW : 0);
    struct audit_line entry;

    /* Clients that ask and hang up must not leave work for others to wait behind. */
    if (!log_query->connection)
        return;
    log_query->result = 1;
    if (!log_query->reader)
        log_query->result =
            audit_reader_open(log_query->path, flags, NULL, 0, &log_query->reader, &log_query->error) ?: 1;
    for (size_t passed = 0;
         log_query->result > 0 && passed < STRIDE && log_query->lines.length < BATCH_SIZE;) {
        log_query->result = audit_reader_next(log_query->reader, &entry, &log_query->error);
        if (log_query->result <= 0)
            break;
        passed += entry.object.length;
        if (is_visible(log_query, &entry)) {
            buffer_add(&log_query->lines, entry.object.start, entry.object.length);
            buffer_add_text(&log_query->lines, "\n");
        }
    }
}

/* It may end inside a line, but not inside a character. */
static char *take_batch(struct buffer *lines)
{
    size_t length = lines->length < BATCH_SIZE ? lines->length : BATCH_SIZE;

    while (length < lines->length && ((unsigned char)lines->data[length] & 0xc0U) == 0x80)
        length--;

    char *batch = memory_copy_n(buffer_text(lines), length);

    buffer_drop(lines, length);
    return batch;
}

static void send_batch(void *task, bool abandoned)
{
    struct log_query *log_query = task;

    log_query->busy = false;
    if (!log_query->connection) {
        log_query_free(log_query);
        return;
    }
    if (abandoned)
        return;
    if (log_query->result < 0) {
        connection_fail(log_query->connection, log_query->error.text);
        return;
    }

    CLEANUP(freep) char *batch = take_batch(&log_query->lines);
    cJSON *done = fields_new("done");

    fields_add_text(done, "lines", batch);
    fields_add_flag(done, "more", log_query->result > 0 || log_query->lines.length);
    fields_add_integer(done, "skipped", (int64_t)audit_reader_skipped(log_query->reader));
    channel_send(log_query->connection->channel, done);
}

static int log_query_begin(struct connection *connection, bool follow, struct error *error)
{
    struct daemon *daemon = connection->daemon;
    const struct connection *other;
    size_t count = 0;

    if (!daemon->audit)
        return error_set(error, -ENOENT, "this daemon keeps no audit log: start it with --audit FILE");
    TAILQ_FOREACH(other, &daemon->connections, link)
        count += other->log_query && other->credentials.uid == connection->credentials.uid;
    if (count >= MAX_EXCERPTS_OF_USER)
        return error_set(error, -EMFILE, "this user has %zu readers of events, which is the most: end one",
                         count);
    connection->log_query = memory_new(1, sizeof(*connection->log_query));
    *connection->log_query = (struct log_query){
        .connection = connection,
        .path = memory_copy(audit_path(daemon->audit)),
        .uid = connection->credentials.uid,
        .sees_all = connection_acts_for(connection, 0),
        .follow = follow,
        .sessions.size = LRU_CACHE_SIZE,
    };
    return 0;
}

int log_query_on_events(struct connection *connection, const cJSON *message, struct error *error)
{
    struct daemon *daemon = connection->daemon;
    int r = connection->log_query ? 0 : log_query_begin(connection, fields_flag(message, "follow"), error);
    struct log_query *log_query = connection->log_query;
    const struct session *session;

    if (!log_query)
        return r;
    if (log_query->busy)
        return error_set(error, -EPROTO, "\"events\" must wait for the answer to the last one");
    /* A live session may be older than all that is left of the log. */
    TAILQ_FOREACH(session, &daemon->sessions, link) {
        if (session->uid == log_query->uid && !lru_cache_get(&log_query->sessions, session->id))
            (void)lru_cache_put(&log_query->sessions, session->id, 0);
    }
    if (!daemon->log_worker)
        daemon->log_worker = worker_new(daemon->base);
    log_query->busy = true;
    worker_submit(daemon->log_worker, read_batch, send_batch, log_query);
    return 0;
}
