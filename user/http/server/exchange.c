#include <assert.h>
#include <strings.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/text.h"
#include "http/server/connection.h"

enum {
    MAX_UNSENT_BYTES = 256 << 10,
    PIECE_BYTES = 64 << 10,
};

struct exchange *exchange_new(struct http_connection *connection)
{
    struct exchange *exchange = memory_new(1, sizeof(*exchange));

    connection->group = 0;
    *exchange = (struct exchange){.method = "", .server = connection->server, .connection = connection};
    return exchange;
}

static const struct field *find_field(const struct field *field, const char *name)
{
    for (; field && field->name; field++) {
        if (strcasecmp(field->name, name) == 0)
            return field;
    }
    return NULL;
}

const char *exchange_header(const struct exchange *exchange, const char *name)
{
    const struct field *field = find_field(exchange->fields, name);

    return field ? field->value : NULL;
}

bool exchange_repeats_header(const struct exchange *exchange, const char *name)
{
    const struct field *field = find_field(exchange->fields, name);

    return field && find_field(field + 1, name);
}

void exchange_drop_body(struct exchange *exchange)
{
    exchange->server->held -= exchange->held;
    exchange->held = 0;
    buffer_release(&exchange->body);
}

static void exchange_free(struct exchange *exchange)
{
    struct http_server *server = exchange->server;

    if (server->handlers->ended)
        server->handlers->ended(server->context, exchange);
    if (exchange->connection)
        http_connection_finish(exchange->connection);
    exchange_drop_body(exchange);
    buffer_release(&exchange->head);
    buffer_release(&exchange->headers);
    free(exchange->fields);
    free(exchange);
}

void exchange_set_group(struct exchange *exchange, uint64_t group)
{
    if (exchange->connection)
        exchange->connection->group = group;
}

void exchange_add_header(struct exchange *exchange, const char *name, const char *value)
{
    if (!strpbrk(name, "\r\n") && !strpbrk(value, "\r\n"))
        buffer_add_format(&exchange->headers, "%s: %s\r\n", name, value);
}

/* Appends the response's head, without its framing header and the empty line that ends it. */
static void add_head(struct exchange *exchange, int status, const char *type, struct buffer *head)
{
    struct http_connection *connection = exchange->connection;

    connection->keep_alive &= !exchange->server->winding_down;
    if (type)
        exchange_add_header(exchange, "Content-Type", type);
    buffer_add_format(head, "HTTP/1.1 %d %s\r\n%s%s", status, http1_status_text(status),
                      buffer_text(&exchange->headers), connection->keep_alive ? "" : "Connection: close\r\n");
    buffer_release(&exchange->headers);
}

/* libevent frees what one call has added only when all of it has been sent. */
static void add_in_pieces(struct evbuffer *output, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length; at += PIECE_BYTES)
        evbuffer_add(output, bytes + at, MIN(length - at, (size_t)PIECE_BYTES));
}

/* Writing at once saves a turn of the event loop. An error is ignored here, because libevent meets it again
 * when it writes the rest. */
static void send_parts(struct http_connection *connection, struct iovec parts[2])
{
    struct bufferevent *socket = connection->socket;
    ssize_t sent = 0;

    if (!connection->server->tls && !evbuffer_get_length(bufferevent_get_output(socket)))
        sent = sendmsg(bufferevent_getfd(socket), &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
                       MSG_NOSIGNAL);
    for (size_t i = 0, skip = (size_t)MAX(sent, 0); i < 2; skip -= MIN(skip, parts[i].iov_len), i++) {
        if (skip < parts[i].iov_len)
            add_in_pieces(bufferevent_get_output(socket), (char *)parts[i].iov_base + skip,
                          parts[i].iov_len - skip);
    }
}

void exchange_reply(struct exchange *exchange, int status, const char *type, const char *bytes, size_t length)
{
    CLEANUP(buffer_release) struct buffer head = {0};

    if (!exchange->gone) {
        add_head(exchange, status, type, &head);
        if (status != STATUS_NO_CONTENT)
            buffer_add_format(&head, "Content-Length: %zu\r\n", length);
        buffer_add_text(&head, "\r\n");
        if (status == STATUS_NO_CONTENT || text_equal(exchange->method, "HEAD"))
            length = 0;
        send_parts(exchange->connection, (struct iovec[]){{head.data, head.length}, {(char *)bytes, length}});
    }
    exchange_free(exchange);
}

void exchange_refuse(struct exchange *exchange, int status, const char *format, ...)
{
    CLEANUP(buffer_release) struct buffer body = {0};
    struct error cause = EXCHANGE_FORMAT_CAUSE(format);
    const char *type = exchange->server->handlers->explain(&body, status, cause.text);

    log_debug("refused an HTTP request with %d", status);
    exchange_reply(exchange, status, type, body.data, body.length);
}

void exchange_begin(struct exchange *exchange, int status, const char *type)
{
    CLEANUP(buffer_release) struct buffer head = {0};

    assert(!exchange->begun);
    exchange->begun = true;
    if (exchange->gone)
        return;
    add_head(exchange, status, type, &head);
    buffer_add_text(&head, exchange->chunked ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n");
    bufferevent_write(exchange->connection->socket, head.data, head.length);
}

void exchange_write(struct exchange *exchange, const char *bytes, size_t length)
{
    if (exchange->gone || !length)
        return;

    struct evbuffer *output = bufferevent_get_output(exchange->connection->socket);

    if (exchange->chunked)
        evbuffer_add_printf(output, "%zx\r\n", length);
    add_in_pieces(output, bytes, length);
    if (exchange->chunked)
        evbuffer_add(output, "\r\n", 2);
}

bool exchange_is_full(const struct exchange *exchange)
{
    return !exchange->gone &&
           evbuffer_get_length(bufferevent_get_output(exchange->connection->socket)) > MAX_UNSENT_BYTES;
}

void exchange_end(struct exchange *exchange)
{
    static const char last_chunk[] = "0\r\n\r\n";

    if (!exchange->gone && !exchange->begun)
        exchange->connection->keep_alive = false;
    else if (!exchange->gone && exchange->chunked)
        bufferevent_write(exchange->connection->socket, last_chunk, sizeof(last_chunk) - 1);
    exchange_free(exchange);
}
