/* Reads a request from a connection. The parser pauses wherever the server must act, so that none of the
 * server's handlers, which may end the exchange, runs inside the parser. */
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/units.h"
#include "http/server/connection.h"

enum {
    LEAST_ROOM_BYTES = 64 << 20,
    ROOM_IN_BODIES = 4,
};

size_t http_server_room(const struct http_server_options *options)
{
    return MAX(LEAST_ROOM_BYTES, ROOM_IN_BODIES * options->max_body);
}

static enum http1_action pause_for(struct http_connection *connection, enum pause_reason reason)
{
    connection->pause_reason = reason;
    return HTTP1_PAUSE;
}

/* Stores the head as strings, each ended by a NUL: the URL, and then names and values. Drops trailers. */
static enum http1_action on_head_part(void *context, enum http1_part part, const char *bytes, size_t length)
{
    struct http_connection *connection = context;
    struct exchange *exchange = connection->exchange;

    if (connection->state != CONNECTION_HEAD)
        return HTTP1_CONTINUE;
    if (memchr(bytes, '\0', length) || (part == HTTP1_HEADER_NAME && memchr(bytes, ' ', length)))
        return HTTP1_REJECT;
    if (part != connection->last_part) {
        buffer_add(&exchange->head, "", 1);
        exchange->field_count += part == HTTP1_HEADER_VALUE;
    }
    connection->last_part = part;
    buffer_add(&exchange->head, bytes, length);
    return HTTP1_CONTINUE;
}

static enum http1_action on_head_end(void *connection)
{
    return pause_for(connection, PAUSE_HEAD_END);
}

static enum http1_action on_body(void *context, const char *bytes, size_t length)
{
    struct http_connection *connection = context;
    struct exchange *exchange = connection->exchange;
    struct http_server *server = connection->server;

    if (exchange->body.length + length > server->options->max_body)
        return pause_for(connection, PAUSE_BODY_TOO_LARGE);
    if (server->held + length > http_server_room(server->options))
        return pause_for(connection, PAUSE_NO_ROOM);
    buffer_add(&exchange->body, bytes, length);
    exchange->held += length;
    server->held += length;
    return HTTP1_CONTINUE;
}

static enum http1_action on_end(void *connection)
{
    return pause_for(connection, PAUSE_REQUEST_END);
}

static void split_head(struct exchange *exchange)
{
    char *url = exchange->head.data;
    char *next = url + strlen(url) + 1;
    char *query = strchr(url, '?');

    exchange->path = url;
    if (query) {
        *query = '\0';
        exchange->query = query + 1;
    }
    exchange->fields = memory_new(exchange->field_count + 1, sizeof(*exchange->fields));
    for (size_t i = 0; i < exchange->field_count; i++) {
        char *value = next + strlen(next) + 1;
        size_t length = strlen(value);

        exchange->fields[i] = (struct field){next, value};
        next = value + length + 1;
        while (length && (value[length - 1] == ' ' || value[length - 1] == '\t'))
            value[--length] = '\0';
    }
}

static void refuse_body(struct http_connection *connection)
{
    CLEANUP(buffer_release) struct buffer limit = {0};

    units_format_size(connection->server->options->max_body, &limit);
    exchange_refuse(connection->exchange, STATUS_BODY_TOO_LARGE, "the body is longer than %s (--max-body)",
                    limit.data);
}

static void take_head(struct http_connection *connection)
{
    static const char go_ahead[] = "HTTP/1.1 100 Continue\r\n\r\n";
    struct exchange *exchange = connection->exchange;
    struct http_server *server = connection->server;
    struct http1_head head = http1_parser_head(connection->parser);

    exchange->method = head.method;
    exchange->chunked = head.is_http_1_1;
    split_head(exchange);
    connection->state = CONNECTION_BODY;
    /* If a request is answered before its body is read, the start of the next request cannot be found. */
    connection->keep_alive = !connection->surplus && exchange->chunked && head.keep_alive &&
                             !head.content_length && !exchange_header(exchange, "Transfer-Encoding");
    server->handlers->admit(server->context, exchange);
    if (!connection->exchange) {
        /* The parser has paused before the last byte of the head. */
        evbuffer_drain(bufferevent_get_input(connection->socket), 1);
    } else if (connection->surplus) {
        exchange_add_header(exchange, "Retry-After", "1");
        exchange_refuse(exchange, STATUS_UNAVAILABLE, "%zu connections are open (--max-connections)",
                        server->options->max_connections);
    } else if (head.content_length > server->options->max_body) {
        refuse_body(connection);
    } else if (exchange->chunked && !strcasecmp(exchange_header(exchange, "Expect") ?: "", "100-continue")) {
        bufferevent_write(connection->socket, go_ahead, sizeof(go_ahead) - 1);
    }
}

static void take_end(struct http_connection *connection)
{
    struct http_server *server = connection->server;

    connection->state = CONNECTION_SERVED;
    connection->keep_alive =
        connection->exchange->chunked && http1_parser_head(connection->parser).keep_alive;
    evtimer_del(connection->timer);
    server->handlers->serve(server->context, connection->exchange);
}

static void begin(struct http_connection *connection)
{
    static const struct http1_handlers handlers = {
        .head_part = on_head_part, .head_end = on_head_end, .body = on_body, .end = on_end};

    if (connection->parser)
        http1_parser_reset(connection->parser);
    else
        connection->parser = http1_parser_new(HTTP1_REQUESTS, &handlers, connection);
    connection->exchange = exchange_new(connection);
    connection->state = CONNECTION_HEAD;
    connection->last_part = HTTP1_URL;
    connection->head_size = 0;
    connection->keep_alive = false;
}

static void read_some(struct http_connection *connection, struct evbuffer *input)
{
    struct exchange *exchange = connection->exchange;
    struct http1_parser *parser = connection->parser;
    size_t size = evbuffer_get_contiguous_space(input) ?: 1;

    connection->pause_reason = PAUSE_NONE;
    size = http1_parser_feed(parser, (char *)evbuffer_pullup(input, (ev_ssize_t)size), size);
    evbuffer_drain(input, size);
    if (connection->state == CONNECTION_HEAD)
        connection->head_size += size;

    if (connection->head_size > HTTP_SERVER_MAX_HEAD)
        exchange_refuse(exchange, STATUS_HEAD_TOO_LARGE, "the headers are longer than %d KiB",
                        HTTP_SERVER_MAX_HEAD >> 10);
    else if (connection->pause_reason == PAUSE_HEAD_END)
        take_head(connection);
    else if (connection->pause_reason == PAUSE_REQUEST_END)
        take_end(connection);
    else if (connection->pause_reason == PAUSE_BODY_TOO_LARGE)
        refuse_body(connection);
    else if (connection->pause_reason == PAUSE_NO_ROOM)
        exchange_refuse(exchange, STATUS_UNAVAILABLE, "too many large requests are waiting; try again");
    else if (http1_parser_error(parser))
        exchange_refuse(exchange, STATUS_BAD_REQUEST, "the request is not valid HTTP/1.1 (%s)",
                        http1_parser_error(parser));
}

void request_parser_read(struct http_connection *connection)
{
    struct evbuffer *input = bufferevent_get_input(connection->socket);

    if (connection->state == CONNECTION_IDLE && evbuffer_get_length(input))
        begin(connection);
    while (connection->exchange && connection->state != CONNECTION_SERVED && evbuffer_get_length(input))
        read_some(connection, input);
}
