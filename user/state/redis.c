#include "state/redis.h"

#include <errno.h>
#include <fcntl.h>
#include <hiredis/hiredis.h>
#include <string.h>

#include "base/clock.h"

enum {
    REPLY_TIMEOUT_MS = 2000, /* for one reply */
    PAUSE_MS = 500, /* after a timeout, so that the calls that queued behind it are refused at once */
    LONGEST_BACKOFF_US = 2000,
};

struct redis {
    struct redis_address address;
    char *name;               /* the address without its credentials, for messages */
    redisContext *connection; /* NULL between a failure and the next use */
    int64_t deadline;
    int64_t paused_until;
    int64_t recovered;
    bool failing;
    struct error cause;
};

DEFINE_CLEANUP(redisReply *, freeReplyObject)

struct redis *redis_new(const struct redis_address *address)
{
    struct redis *redis = memory_new(1, sizeof(*redis));

    redis->address = *address;
    redis->name = memory_format(strchr(address->host, ':') ? "redis://[%s]:%d/%d" : "redis://%s:%d/%d",
                                address->host, address->port, address->database);
    return redis;
}

void redis_free(struct redis *redis)
{
    if (!redis)
        return;
    redisFree(redis->connection);
    free(redis->name);
    free(redis);
}

void redis_set_deadline(struct redis *redis, int64_t deadline)
{
    redis->deadline = deadline;
}

int64_t redis_uptime(const struct redis *redis)
{
    if (redis->failing)
        return 0;
    return redis->recovered ? clock_monotonic() - redis->recovered : INT64_MAX;
}

static int connection_failure(struct redis *redis)
{
    if (redis->connection->err != REDIS_ERR_EOF && (errno == EAGAIN || errno == ETIMEDOUT)) {
        bool resolving = redis->connection->err == REDIS_ERR_OTHER;

        redis->paused_until = clock_monotonic() + PAUSE_MS;
        return error_set(&redis->cause, -ETIMEDOUT, "%s",
                         resolving ? redis->connection->errstr : "it does not answer");
    }
    return error_set(&redis->cause, -ECONNRESET, "%s", redis->connection->errstr);
}

/* Sends what is queued, and reads `count` replies. Hands over the last, if `last` is not NULL. */
static int receive(struct redis *redis, size_t count, redisReply **last)
{
    while (count--) {
        CLEANUP(freeReplyObjectp) redisReply *reply = NULL;

        errno = 0;
        if (redisGetReply(redis->connection, (void **)&reply) != REDIS_OK || !reply)
            return connection_failure(redis);
        if (reply->type == REDIS_REPLY_ERROR)
            return error_set(&redis->cause, -EPROTO, "%s", reply->str);
        if (!count && last)
            *last = TAKE(reply);
    }
    return 0;
}

static int log_in(struct redis *redis)
{
    const struct redis_address *address = &redis->address;

    if (*address->user)
        redisAppendCommand(redis->connection, "AUTH %s %s", address->user, address->password);
    else
        redisAppendCommand(redis->connection, "AUTH %s", address->password);

    int r = receive(redis, 1, NULL);

    /* Do not pass the server's error on. If it does not know AUTH, that error quotes the password. */
    return r == -EPROTO ? error_set(&redis->cause, r, "it does not accept the user and password") : r;
}

static int reconnect(struct redis *redis)
{
    const struct redis_address *address = &redis->address;

    errno = 0;
    redis->connection = redisConnectWithTimeout(address->host, address->port, *CLOCK_DELAY(REPLY_TIMEOUT_MS));
    if (!redis->connection)
        memory_exhausted();
    if (redis->connection->err ||
        redisSetTimeout(redis->connection, *CLOCK_DELAY(REPLY_TIMEOUT_MS)) != REDIS_OK)
        return connection_failure(redis);
    (void)fcntl(redis->connection->fd, F_SETFD, FD_CLOEXEC);

    int r = *address->password ? log_in(redis) : 0;

    if (r < 0 || !address->database)
        return r;
    redisAppendCommand(redis->connection, "SELECT %d", address->database);
    return receive(redis, 1, NULL);
}

static int read_time(struct redis *redis, int64_t *now)
{
    CLEANUP(freeReplyObjectp) redisReply *reply = NULL;
    int r = receive(redis, 1, &reply);

    if (r < 0)
        return r;
    if (!reply || reply->elements != 2 || !reply->element[0]->str || !reply->element[1]->str)
        return error_set(&redis->cause, -EPROTO, "it does not tell the time as Redis does");
    *now =
        strtoll(reply->element[0]->str, NULL, 10) * 1000 + strtoll(reply->element[1]->str, NULL, 10) / 1000;
    return 0;
}

static int read_value(struct redis *redis, struct redis_value *value)
{
    CLEANUP(freeReplyObjectp) redisReply *reply = NULL;
    int r = receive(redis, 1, &reply);

    buffer_release(&value->bytes);
    value->changed = false;
    if (reply && reply->type == REDIS_REPLY_STRING)
        buffer_add(&value->bytes, reply->str, (size_t)reply->len);
    return r;
}

/* hiredis sends each %s and %b as one argument with its length, whatever it holds. */
static int read_values(struct redis *redis, struct redis_value *values, size_t count, int64_t *now)
{
    int r = redis->connection ? 0 : reconnect(redis);

    if (r < 0)
        return r;
    redisAppendCommand(redis->connection, "UNWATCH");
    for (size_t i = 0; i < count; i++)
        redisAppendCommand(redis->connection, "WATCH %s", values[i].key);
    for (size_t i = 0; i < count; i++)
        redisAppendCommand(redis->connection, "GET %s", values[i].key);
    redisAppendCommand(redis->connection, "TIME");
    r = receive(redis, 1 + count, NULL);
    for (size_t i = 0; r == 0 && i < count; i++)
        r = read_value(redis, &values[i]);
    return r ?: read_time(redis, now);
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
static int write_values(struct redis *redis, const struct redis_value *values, size_t count)
{
    CLEANUP(freeReplyObjectp) redisReply *reply = NULL;
    size_t written = 0;

    for (size_t i = 0; i < count; i++) {
        if (!values[i].changed)
            continue;
        if (!written++)
            redisAppendCommand(redis->connection, "MULTI");
        queue_write(redis->connection, &values[i]);
    }
    if (!written)
        return 0;
    redisAppendCommand(redis->connection, "EXEC");

    int r = receive(redis, written + 2, &reply);

    return r == 0 && reply && reply->type == REDIS_REPLY_NIL ? -EAGAIN : r;
}

static int attempt(struct redis *redis, struct redis_value *values, size_t count,
                   int (*work)(void *context, int64_t now, struct error *error), void *context)
{
    bool was_connected = redis->connection;
    int64_t now = 0;
    int r = read_values(redis, values, count, &now);

    /* The store may have restarted or dropped an idle connection. Nothing has been written yet. */
    if (r == -ECONNRESET && was_connected) {
        redisFree(TAKE(redis->connection));
        r = read_values(redis, values, count, &now);
    }
    return r ?: work(context, now, &redis->cause) ?: write_values(redis, values, count);
}

int redis_transact(struct redis *redis, struct redis_value *values, size_t count,
                   int (*work)(void *context, int64_t now, struct error *error), void *context,
                   struct error *error)
{
    int r = clock_monotonic() < redis->paused_until ? -ETIMEDOUT : -EAGAIN;

    while (r == -EAGAIN && clock_monotonic() < redis->deadline) {
        r = attempt(redis, values, count, work, context);
        if (r == -EAGAIN)
            usleep((useconds_t)(clock_read(CLOCK_MONOTONIC) * getpid() % LONGEST_BACKOFF_US));
    }
    if (r == -EAGAIN)
        return error_set(error, -EIO, "the store %s is too slow for this many calls", redis->name);
    if (r == 0) {
        if (redis->failing) {
            log_notice("the store %s answers again", redis->name);
            redis->recovered = clock_monotonic();
        }
        redis->failing = false;
        return 0;
    }
    redisFree(TAKE(redis->connection));
    error_set(error, r, "cannot use the store %s: %s", redis->name, redis->cause.text);
    if (!redis->failing)
        log_notice("%s; calls that need it are refused until that is fixed", error->text);
    redis->failing = true;
    return -EIO;
}
