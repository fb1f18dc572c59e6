#include "http/client/pool.h"

#include <errno.h>
#include <event2/dns.h>
#include <event2/event.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/openssl.h"

enum {
    MAX_IDLE = 64,
    CONNECT_TIMEOUT_MS = 10000, /* for a name, a connection or a handshake */
    ADDRESS_TIMEOUT_MS = 2000,  /* for a connection, if there is another address to try */
};

struct spare {
    TAILQ_ENTRY(spare) entry;
    struct pool *pool;
    struct bufferevent *connection;
};

struct pool {
    struct event_base *base;
    const struct destination *destination;
    struct evdns_base *dns;     /* NULL until a name is looked up */
    TAILQ_HEAD(, spare) spares; /* newest first */
    size_t spare_count;
    size_t dial_count;
    struct load load;
    const char *(*guard)(void *context);
    void *guard_context;
};

struct dial {
    struct pool *pool;
    dial_callback *callback; /* NULL once it is cancelled */
    void *context;
    struct event *timer;
    bool resolving;
    struct evutil_addrinfo *addresses;
    struct evutil_addrinfo *next;
    struct bufferevent *connection;
    struct error failure;
};

struct pool *pool_new(struct event_base *base, const struct destination *destination)
{
    struct pool *pool = memory_new(1, sizeof(*pool));

    *pool = (struct pool){.base = base, .destination = destination};
    TAILQ_INIT(&pool->spares);
    return pool;
}

const struct destination *pool_destination(const struct pool *pool)
{
    return pool->destination;
}

struct load *pool_load(struct pool *pool)
{
    return &pool->load;
}

void pool_guard(struct pool *pool, const char *(*guard)(void *context), void *context)
{
    pool->guard = guard;
    pool->guard_context = context;
}

static const char *objection(const struct pool *pool)
{
    return pool->guard ? pool->guard(pool->guard_context) : NULL;
}

static struct bufferevent *spare_take(struct spare *spare)
{
    struct bufferevent *connection = spare->connection;

    TAILQ_REMOVE(&spare->pool->spares, spare, entry);
    spare->pool->spare_count--;
    free(spare);
    return connection;
}

static void on_spare_read(struct bufferevent *connection, void *spare)
{
    (void)connection;
    bufferevent_free(spare_take(spare));
}

static void on_spare_event(struct bufferevent *connection, short what, void *spare)
{
    (void)what;
    on_spare_read(connection, spare);
}

void pool_keep(struct pool *pool, struct bufferevent *connection, int64_t lifetime)
{
    if (pool->spare_count >= MAX_IDLE || lifetime <= 0) {
        bufferevent_free(connection);
        return;
    }

    struct spare *spare = memory_new(1, sizeof(*spare));

    *spare = (struct spare){.pool = pool, .connection = connection};
    TAILQ_INSERT_HEAD(&pool->spares, spare, entry);
    pool->spare_count++;
    bufferevent_setcb(connection, on_spare_read, NULL, on_spare_event, spare);
    bufferevent_set_timeouts(connection, CLOCK_DELAY(lifetime), NULL);
    bufferevent_enable(connection, EV_READ);
}

/* A request that fails is never sent again, so a connection is checked for a close that is still unread. */
struct bufferevent *pool_take(struct pool *pool)
{
    if (pool->spare_count && objection(pool))
        return NULL;
    TAILQ_FOREACH_SAFE(spare, &pool->spares, entry) {
        struct bufferevent *connection = spare_take(spare);

        if (poll(&(struct pollfd){.fd = bufferevent_getfd(connection), .events = POLLIN}, 1, 0) == 0) {
            bufferevent_set_timeouts(connection, NULL, NULL);
            return connection;
        }
        bufferevent_free(connection);
    }
    return NULL;
}

bool pool_is_dialling(const struct pool *pool)
{
    return pool->dial_count;
}

void pool_flush(struct pool *pool)
{
    TAILQ_FOREACH_SAFE(spare, &pool->spares, entry)
        bufferevent_free(spare_take(spare));
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    pool_flush(pool);
    if (pool->dns)
        evdns_base_free(pool->dns, 0);
    free(pool);
}

/* One whose name is being looked up stays until that has ended. */
void dial_cancel(struct dial *dial)
{
    if (!dial)
        return;
    dial->pool->dial_count -= dial->callback != NULL;
    dial->callback = NULL;
    if (dial->timer)
        event_free(TAKE(dial->timer));
    if (dial->resolving)
        return;
    if (dial->connection)
        bufferevent_free(dial->connection);
    if (dial->addresses)
        evutil_freeaddrinfo(dial->addresses);
    free(dial);
}

static void dial_end(struct dial *dial)
{
    const char *refusal = dial->connection ? objection(dial->pool) : NULL;

    if (refusal) {
        error_set(&dial->failure, 0, "%s", refusal);
        bufferevent_free(TAKE(dial->connection));
    }

    struct bufferevent *connection = TAKE(dial->connection);

    dial->callback(dial->context, connection, connection ? NULL : dial->failure.text);
    dial_cancel(dial);
}

static void explain(struct dial *dial, int number)
{
    SSL *ssl = dial->pool->destination->tls ? bufferevent_openssl_get_ssl(dial->connection) : NULL;
    long verdict = ssl ? SSL_get_verify_result(ssl) : X509_V_OK;
    const char *reason = NULL;

    for (unsigned long code; ssl && (code = bufferevent_get_openssl_error(dial->connection));)
        reason = ERR_GET_LIB(code) == ERR_LIB_SSL ? ERR_reason_error_string(code) : reason;
    if (verdict != X509_V_OK)
        error_set(&dial->failure, 0, "its certificate is not accepted (%s); see --upstream-ca",
                  X509_verify_cert_error_string(verdict));
    else if (reason)
        error_set(&dial->failure, 0, "the TLS handshake failed (%s)", reason);
    else
        error_set(&dial->failure, 0, "%s", number ? strerror(number) : "it closed the connection");
}

static void try_next(struct dial *dial);

static void on_dial_event(struct bufferevent *connection, short what, void *context)
{
    struct dial *dial = context;

    if (what & BEV_EVENT_CONNECTED) {
        dial_end(dial);
        return;
    }
    explain(dial, errno);
    dial->connection = NULL;
    bufferevent_free(connection);
    try_next(dial);
}

static int connect_to(struct dial *dial, const struct evutil_addrinfo *address)
{
    const struct pool *pool = dial->pool;
    CLEANUP(closep) int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const int on = 1;
    const int keep_idle = 60;

    if (fd < 0 || (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS))
        return error_set(&dial->failure, -errno, "%m");
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    (void)setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
    (void)setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &keep_idle, sizeof(keep_idle));
    /* With TLS, a write could otherwise call back before it returns. */
    if (pool->destination->tls)
        dial->connection = bufferevent_openssl_socket_new(
            pool->base, TAKE_FD(fd), destination_new_tls(pool->destination), BUFFEREVENT_SSL_CONNECTING,
            BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
    else
        dial->connection = bufferevent_socket_new(pool->base, TAKE_FD(fd), BEV_OPT_CLOSE_ON_FREE);
    if (!dial->connection)
        memory_exhausted();
    bufferevent_setcb(dial->connection, NULL, NULL, on_dial_event, dial);
    if (!pool->destination->tls)
        (void)bufferevent_socket_connect(dial->connection, NULL, 0);
    return 0;
}

static void try_next(struct dial *dial)
{
    while (dial->next) {
        const struct evutil_addrinfo *address = dial->next;
        int64_t timeout_ms = address->ai_next ? ADDRESS_TIMEOUT_MS : CONNECT_TIMEOUT_MS;

        dial->next = address->ai_next;
        if (connect_to(dial, address) == 0) {
            evtimer_add(dial->timer, CLOCK_DELAY(timeout_ms));
            return;
        }
    }
    dial_end(dial);
}

static void on_dial_timer(evutil_socket_t fd, short what, void *context)
{
    struct dial *dial = context;

    (void)fd, (void)what;
    if (dial->connection || dial->resolving)
        error_set(&dial->failure, 0, "%s timed out", dial->resolving ? "looking up its name" : "connecting");
    if (dial->connection)
        bufferevent_free(TAKE(dial->connection));
    try_next(dial);
}

static void on_resolved(int result, struct evutil_addrinfo *addresses, void *context)
{
    struct dial *dial = context;

    dial->resolving = false;
    dial->next = dial->addresses = addresses;
    if (result)
        error_set(&dial->failure, 0, "its name cannot be looked up (%s)", evutil_gai_strerror(result));
    if (dial->callback)
        evtimer_add(dial->timer, CLOCK_DELAY(0));
    else
        dial_cancel(dial);
}

static struct evdns_base *pool_dns(struct pool *pool)
{
    if (pool->dns)
        return pool->dns;
    pool->dns = evdns_base_new(pool->base, EVDNS_BASE_DISABLE_WHEN_INACTIVE);
    if (!pool->dns)
        memory_exhausted();
    (void)evdns_base_resolv_conf_parse(pool->dns, DNS_OPTIONS_ALL, "/etc/resolv.conf");
    /* Some resolvers do not keep the case of a question. */
    (void)evdns_base_set_option(pool->dns, "randomize-case:", "0");
    return pool->dns;
}

struct dial *pool_dial(struct pool *pool, dial_callback *callback, void *context)
{
    struct dial *dial = memory_new(1, sizeof(*dial));
    struct evutil_addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = EVUTIL_AI_NUMERICHOST};
    struct evutil_addrinfo *addresses = NULL;
    char port[8];

    *dial = (struct dial){.pool = pool, .callback = callback, .context = context, .resolving = true};
    pool->dial_count++;
    dial->timer = evtimer_new(pool->base, on_dial_timer, dial);
    evtimer_add(dial->timer, CLOCK_DELAY(CONNECT_TIMEOUT_MS));
    (void)snprintf(port, sizeof(port), "%u", pool->destination->port);
    if (evutil_getaddrinfo(pool->destination->host, port, &hints, &addresses) == 0) {
        on_resolved(0, addresses, dial);
    } else {
        hints.ai_flags = 0;
        (void)evdns_getaddrinfo(pool_dns(pool), pool->destination->host, port, &hints, on_resolved, dial);
    }
    return dial;
}
