#include "state/redis.h"

#include <errno.h>
#include <fcntl.h>
#include <hiredis/hiredis.h>
#include <string.h>

#include "base/clock.h"

enum {
    REPLY_TIMEOUT_MS = 2000, /* for one reply */
    REST = 500,              /* after a timeout, so that all who queued behind it are refused at once */
    LONGEST_BACKOFF_US = 2000,
};

struct redis {
    struct redis_address address;
    char *name;               /* for people: it has no credentials */
    redisContext *connection; /* NULL between a failure and the next use */
    int64_t deadline;
    int64_t rests_until;
    int64_t recovered;
    bool failing;
    struct error cause;
};

DEFINE_CLEANUP(redisReply *, freeReplyObject)

struct redis *redis_new(const struct redis_address *address)
{
    struct redis *remote = memory_new(1, sizeof(*remote));

    remote->address = *address;
    remote->name = memory_format(strchr(address->host, ':') ? "redis://[%s]:%d/%d" : "redis://%s:%d/%d",
                                 address->host, address->port, address->database);
    return remote;
}

void redis_free(struct redis *remote)
{
    if (!remote)
        return;
    redisFree(remote->connection);
    free(remote->name);
    free(remote);
}

void redis_set_deadline(struct redis *remote, int64_t deadline)
{
    remote->deadline = deadline;
}

int64_t redis_uptime(const struct redis *remote)
{
    if (remote->failing)
        return 0;
    return remote->recovered ? clock_monotonic() - remote->recovered : INT64_MAX;
}

static int connection_failure(struct redis *remote)
{
    if (remote->connection->err != REDIS_ERR_EOF && (errno == EAGAIN || errno == ETIMEDOUT)) {
        bool resolving = remote->connection->err == REDIS_ERR_OTHER;

        remote->rests_until = clock_monotonic() + REST;
        return error_set(&remote->cause, -ETIMEDOUT, "%s",
                         resolving ? remote->connection->errstr : "it does not answer");
    }
    return error_set(&remote->cause, -ECONNRESET, "%s", remote->connection->errstr);
}

/* Sends what is queued, and reads `count` replies. Hands over the last, if `last` is not NULL. */
static int receive(struct redis *remote, size_t count, redisReply **last)
{
    while (count--) {
        CLEANUP(freeReplyObjectp) redisReply *reply = NULL;

        errno = 0;
        if (redisGetReply(remote->connection, (void **)&reply) != REDIS_OK || !reply)
            return connection_failure(remote);
        if (reply->type == REDIS_REPLY_ERROR)
            return error_set(&remote->cause, -EPROTO, "%s", reply->str);
        if (!count && last)
            *last = TAKE(reply);
    }
    return 0;
}

static int log_in(struct redis *remote)
{
    const struct redis_address *address = &remote->address;

    if (*address->user)
        redisAppendCommand(remote->connection, "AUTH %s %s", address->user, address->password);
    else
        redisAppendCommand(remote->connection, "AUTH %s", address->password);

    int r = receive(remote, 1, NULL);

    /* The reply to an unknown command quotes its arguments. */
    return r == -EPROTO ? error_set(&remote->cause, r, "it does not accept the user and password") : r;
}

static int reconnect(struct redis *remote)
{
    const struct redis_address *address = &remote->address;

    errno = 0;
    remote->connection =
        redisConnectWithTimeout(address->host, address->port, *CLOCK_DELAY(REPLY_TIMEOUT_MS));
    if (!remote->connection)
        memory_exhausted();
    if (remote->connection->err ||
        redisSetTimeout(remote->connection, *CLOCK_DELAY(REPLY_TIMEOUT_MS)) != REDIS_OK)
        return connection_failure(remote);
    (void)fcntl(remote->connection->fd, F_SETFD, FD_CLOEXEC);

    int r = *address->password ? log_in(remote) : 0;

    if (r < 0 || !address->database)
        return r;
    redisAppendCommand(remote->connection, "SELECT %d", address->database);
    return receive(remote, 1, NULL);
}

static int read_time(struct redis *remote, int64_t *now)
{
    CLEANUP(freeReplyObjectp) redisReply *reply = NULL;
    int r = receive(remote, 1, &reply);

    if (r < 0)
        return r;
    if (!reply || reply->elements != 2 || !reply->element[0]->str || !reply->element[1]->str)
        return error_set(&remote->cause, -EPROTO, "it does not tell the time as Redis does");
    *now =
        strtoll(reply->element[0]->str, NULL, 10) * 1000 + strtoll(reply->element[1]->str, NULL, 10) / 1000;
    return 0;
}

static int read_value(struct redis *remote, struct redis_value *value)
{
    CLEANUP(freeReplyObjectp) redisReply *reply = NULL;
    int r = receive(remote, 1, &reply);

    buffer_release(&value->bytes);
    value->changed = false;
    if (reply && reply->type == REDIS_REPLY_STRING)
        buffer_add(&value->bytes, reply->str, (size_t)reply->len);
    return r;
}

/* hiredis sends each %s and %b as one argument with its length, whatever it holds. */
static int read_values(struct redis *remote, struct redis_value *values, size_t count, int64_t *now)
{
    int r = remote->connection ? 0 : reconnect(remote);

    if (r < 0)
        return r;
    redisAppendCommand(remote->connection, "UNWATCH");
    for (size_t i = 0; i < count; i++)
        redisAppendCommand(remote->connection, "WATCH %s", values[i].key);
    for (size_t i = 0; i < count; i++)
        redisAppendCommand(remote->connection, "GET %s", values[i].key);
    redisAppendCommand(remote->connection, "TIME");
    r = receive(remote, 1 + count, NULL);
    for (size_t i = 0; r == 0 && i < count; i++)
        r = read_value(remote, &values[i]);
    return r ?: read_time(remote, now);
}

static void queue_write(redisContext *connection, const struct redis_value *value)
{
    const struct buffer *bytes = &value->bytes;

    if (!bytes->length)
        redisAppendCommand(connection, "DEL %s", value->key);
    else if (value->life)
        redisAppendCommand(connection, "SET %s %b PX %lld", value->key, bytes->data, bytes->length,
                           (long long)value->life);
    else
        redisAppendCommand(connection, "SET %s %b", value->key, bytes->data, bytes->length);
}

/* -EAGAIN: another replica came first. */
static int write_values(struct redis *remote, const struct redis_value *values, size_t count)
{
    CLEANUP(freeReplyObjectp) redisReply *reply = NULL;
    size_t written = 0;

    for (size_t i = 0; i < count; i++) {
        if (!values[i].changed)
            continue;
        if (!written++)
            redisAppendCommand(remote->connection, "MULTI");
        queue_write(remote->connection, &values[i]);
    }
    if (!written)
        return 0;
    redisAppendCommand(remote->connection, "EXEC");

    int r = receive(remote, written + 2, &reply);

    return r == 0 && reply && reply->type == REDIS_REPLY_NIL ? -EAGAIN : r;
}

static int attempt(struct redis *remote, struct redis_value *values, size_t count,
                   int (*work)(void *context, int64_t now, struct error *error), void *context)
{
    bool was_connected = remote->connection;
    int64_t now = 0;
    int r = read_values(remote, values, count, &now);

    /* The store may have restarted or dropped an idle connection. Nothing has been written yet. */
    if (r == -ECONNRESET && was_connected) {
        redisFree(TAKE(remote->connection));
        r = read_values(remote, values, count, &now);
    }
    return r ?: work(context, now, &remote->cause) ?: write_values(remote, values, count);
}

int redis_transact(struct redis *remote, struct redis_value *values, size_t count,
                   int (*work)(void *context, int64_t now, struct error *error), void *context,
                   struct error *error)
{
    int r = clock_monotonic() < remote->rests_until ? -ETIMEDOUT : -EAGAIN;

    while (r == -EAGAIN && clock_monotonic() < remote->deadline) {
        r = attempt(remote, values, count, work, context);
        if (r == -EAGAIN)
            usleep((useconds_t)(clock_read(CLOCK_MONOTONIC) * getpid() % LONGEST_BACKOFF_US));
    }
    if (r == -EAGAIN)
        return error_set(error, -EIO, "the store %s is too slow for this many calls", remote->name);
    if (r == 0) {
        if (remote->failing) {
            log_notice("the store %s answers again", remote->name);
            remote->recovered = clock_monotonic();
        }
        remote->failing = false;
        return 0;
    }
    redisFree(TAKE(remote->connection));
    error_set(error, r, "cannot use the store %s: %s", remote->name, remote->cause.text);
    if (!remote->failing)
        log_notice("%s; calls that need it are refused until that is mended", error->text);
    remote->failing = true;
    return -EIO;
}
