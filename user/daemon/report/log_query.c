/* A user's own lines of the audit log. The other end asks for one batch at a time, and a thread reads it. */
#include <errno.h>

#include "audit/carry_over.h"
#include "audit/reader.h"
#include "base/io/worker.h"
#include "base/lru_cache.h"
#include "daemon/conn/connection.h"

enum {
    MAX_QUERIES_OF_USER = 8,
    BATCH_SIZE = 256 << 10, /* escaping at most doubles it, so it fits in a message */
    STRIDE = 2 << 20,       /* of the log, after which another reader has its turn */
    SESSION_CACHE_SIZE = 2 << 20,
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

/* Its data on a connection is that connection's query, and on the daemon the worker that reads the log. */
extern struct feature log_query_feature;

static void log_query_free(struct log_query *query)
{
    audit_reader_free(query->reader);
    lru_cache_release(&query->sessions);
    buffer_release(&query->lines);
    free(query->path);
    free(query);
}

static void on_connection_closing(struct connection *connection)
{
    struct log_query *query = TAKE(FEATURE_DATA(connection, log_query_feature));

    if (query && query->busy)
        query->connection = NULL;
    else if (query)
        log_query_free(query);
}

/* A line whose owner is not known is nobody's. That events were lost concerns everyone. */
static bool is_visible(struct log_query *query, const struct record *entry)
{
    if (query->sees_all)
        return true;
    /* A line that was carried over may have outlasted the start of its session. */
    if (record_integer(entry, AUDIT_OWNER_KEY, -1) == query->uid)
        return true;
    if (!*entry->session)
        return record_is(entry, "lost");
    if (record_is(entry, "session.start") && record_integer(entry, "uid", -1) == query->uid)
        (void)lru_cache_put(&query->sessions, entry->session, 0);
    return lru_cache_get(&query->sessions, entry->session);
}

static void read_batch(void *task)
{
    struct log_query *query = task;
    unsigned flags = AUDIT_QUIET | AUDIT_NO_STREAM | (query->follow ? AUDIT_FOLLOW : 0);
    struct record entry;

    /* Clients that ask and hang up must not leave work for others to wait behind. */
    if (!query->connection)
        return;
    query->result = 1;
    if (!query->reader)
        query->result = audit_reader_open(query->path, flags, NULL, 0, &query->reader, &query->error) ?: 1;
    for (size_t passed = 0; query->result > 0 && passed < STRIDE && query->lines.length < BATCH_SIZE;) {
        query->result = audit_reader_next(query->reader, &entry, &query->error);
        if (query->result <= 0)
            break;
        passed += entry.object.length;
        if (is_visible(query, &entry)) {
            buffer_add(&query->lines, entry.object.start, entry.object.length);
            buffer_add_text(&query->lines, "\n");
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
    struct log_query *query = task;

    query->busy = false;
    if (!query->connection) {
        log_query_free(query);
        return;
    }
    if (abandoned)
        return;
    if (query->result < 0) {
        connection_fail(query->connection, query->error.text);
        return;
    }

    CLEANUP(freep) char *batch = take_batch(&query->lines);

    SEND(query->connection, OP_DONE, .done.lines = batch,
         .done.more = query->result > 0 || query->lines.length,
         .done.skipped = (int64_t)audit_reader_skipped(query->reader),
         .done.gaps = (int64_t)audit_reader_gaps(query->reader));
}

static int log_query_begin(struct connection *connection, bool follow, struct error *error)
{
    const struct services *services = services_of(connection->daemon);
    const struct connection *other;
    size_t count = 0;

    if (!services->audit)
        return error_set(error, -ENOENT, "this daemon keeps no audit log: start it with --audit FILE");
    TAILQ_FOREACH(other, &services->connections, link)
        count +=
            FEATURE_DATA(other, log_query_feature) && other->credentials.uid == connection->credentials.uid;
    if (count >= MAX_QUERIES_OF_USER)
        return error_set(error, -EMFILE, "this user has %zu readers of events, which is the most: end one",
                         count);

    struct log_query *query = memory_new(1, sizeof(*query));

    FEATURE_DATA(connection, log_query_feature) = query;
    *query = (struct log_query){
        .connection = connection,
        .path = memory_copy(audit_path(services->audit)),
        .uid = connection->credentials.uid,
        .sees_all = connection_acts_for(connection, 0),
        .follow = follow,
        .sessions.size = SESSION_CACHE_SIZE,
    };
    return 0;
}

static int on_events(const struct control_request *request, struct error *error)
{
    struct connection *connection = request->connection;
    struct daemon *daemon = connection->daemon;
    int r = FEATURE_DATA(connection, log_query_feature)
                ? 0
                : log_query_begin(connection, request->message->events.follow, error);
    struct log_query *query = FEATURE_DATA(connection, log_query_feature);
    const struct session *session;

    if (!query)
        return r;
    if (query->busy)
        return error_set(error, -EPROTO, "\"events\" must wait for the answer to the last one");
    /* A live session may be older than all that is left of the log. */
    TAILQ_FOREACH(session, &daemon->sessions, link) {
        if (session->uid == query->uid && !lru_cache_get(&query->sessions, session->id))
            (void)lru_cache_put(&query->sessions, session->id, 0);
    }
    if (!FEATURE_DATA(daemon, log_query_feature))
        FEATURE_DATA(daemon, log_query_feature) = worker_new(daemon->base);
    query->busy = true;
    worker_submit(FEATURE_DATA(daemon, log_query_feature), read_batch, send_batch, query);
    return 0;
}

static void release(struct services *services)
{
    worker_free(FEATURE_DATA(&services->daemon, log_query_feature));
}

struct feature log_query_feature = {
    .requests[OP_EVENTS] = on_events,
    .connection_closing = on_connection_closing,
    .release = release,
};
