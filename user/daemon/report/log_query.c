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

struct excerpt {
    struct peer *_Atomic peer; /* NULL once it has gone */
    bool busy;                 /* then all that follows is the thread's */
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

static void excerpt_free(struct excerpt *excerpt)
{
    audit_reader_free(excerpt->reader);
    lru_cache_release(&excerpt->sessions);
    buffer_release(&excerpt->lines);
    free(excerpt->path);
    free(excerpt);
}

void excerpt_forget(struct peer *peer)
{
    struct excerpt *excerpt = TAKE(peer->excerpt);

    if (excerpt && excerpt->busy)
        excerpt->peer = NULL;
    else if (excerpt)
        excerpt_free(excerpt);
}

/* A line whose owner is not known is nobody's. That events were lost concerns everyone. */
static bool is_visible(struct excerpt *excerpt, const struct audit_line *entry)
{
    if (excerpt->sees_all)
        return true;
    if (!*entry->session)
        return entry_is(entry, "lost");
    if (entry_is(entry, "session.start") && record_integer(entry, "uid", -1) == excerpt->uid)
        (void)lru_cache_put(&excerpt->sessions, entry->session, 0);
    return lru_cache_get(&excerpt->sessions, entry->session);
}

static void read_batch(void *task)
{
    struct excerpt *excerpt = task;
    unsigned flags = AUDIT_QUIET | AUDIT_NO_STREAM | (excerpt->follow ? AUDIT_FOLLOW : 0);
    struct audit_line entry;

    /* Clients that ask and hang up must not leave work for others to wait behind. */
    if (!excerpt->peer)
        return;
    excerpt->result = 1;
    if (!excerpt->reader)
        excerpt->result =
            audit_reader_open(excerpt->path, flags, NULL, 0, &excerpt->reader, &excerpt->error) ?: 1;
    for (size_t passed = 0; excerpt->result > 0 && passed < STRIDE && excerpt->lines.length < BATCH_SIZE;) {
        excerpt->result = audit_reader_next(excerpt->reader, &entry, &excerpt->error);
        if (excerpt->result <= 0)
            break;
        passed += entry.object.length;
        if (is_visible(excerpt, &entry)) {
            buffer_add(&excerpt->lines, entry.object.start, entry.object.length);
            buffer_add_text(&excerpt->lines, "\n");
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
    struct excerpt *excerpt = task;

    excerpt->busy = false;
    if (!excerpt->peer) {
        excerpt_free(excerpt);
        return;
    }
    if (abandoned)
        return;
    if (excerpt->result < 0) {
        peer_fail(excerpt->peer, excerpt->error.text);
        return;
    }

    CLEANUP(freep) char *batch = take_batch(&excerpt->lines);
    cJSON *done = fields_new("done");

    fields_add_text(done, "lines", batch);
    fields_add_flag(done, "more", excerpt->result > 0 || excerpt->lines.length);
    fields_add_integer(done, "skipped", (int64_t)audit_reader_skipped(excerpt->reader));
    channel_send(excerpt->peer->channel, done);
}

static int excerpt_begin(struct peer *peer, bool follow, struct error *error)
{
    struct daemon *daemon = peer->daemon;
    const struct peer *other;
    size_t count = 0;

    if (!daemon->audit)
        return error_set(error, -ENOENT, "this daemon keeps no audit log: start it with --audit FILE");
    TAILQ_FOREACH(other, &daemon->peers, link)
        count += other->excerpt && other->caller.uid == peer->caller.uid;
    if (count >= MAX_EXCERPTS_OF_USER)
        return error_set(error, -EMFILE, "this user has %zu readers of events, which is the most: end one",
                         count);
    peer->excerpt = memory_new(1, sizeof(*peer->excerpt));
    *peer->excerpt = (struct excerpt){
        .peer = peer,
        .path = memory_copy(audit_path(daemon->audit)),
        .uid = peer->caller.uid,
        .sees_all = peer_acts_for(peer, 0),
        .follow = follow,
        .sessions.size = LRU_CACHE_SIZE,
    };
    return 0;
}

int excerpt_on_events(struct peer *peer, const cJSON *message, struct error *error)
{
    struct daemon *daemon = peer->daemon;
    int r = peer->excerpt ? 0 : excerpt_begin(peer, fields_flag(message, "follow"), error);
    struct excerpt *excerpt = peer->excerpt;
    const struct session *session;

    if (!excerpt)
        return r;
    if (excerpt->busy)
        return error_set(error, -EPROTO, "\"events\" must wait for the answer to the last one");
    /* A live session may be older than all that is left of the log. */
    TAILQ_FOREACH(session, &daemon->sessions, link) {
        if (session->uid == excerpt->uid && !lru_cache_get(&excerpt->sessions, session->id))
            (void)lru_cache_put(&excerpt->sessions, session->id, 0);
    }
    if (!daemon->log_worker)
        daemon->log_worker = worker_new(daemon->base);
    excerpt->busy = true;
    worker_submit(daemon->log_worker, read_batch, send_batch, excerpt);
    return 0;
}
