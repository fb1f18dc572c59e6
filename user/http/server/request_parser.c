/* A request on its way in. The parser pauses wherever the server must act, so no handler runs within it. */
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "http/server/connection.h"
#include "policy/units.h"

enum {
    LEAST_ROOM = 64 << 20,
    ROOM_IN_BODIES = 4,
};

size_t http_server_room(const struct http_server_options *options)
{
    return MAX(LEAST_ROOM, ROOM_IN_BODIES * options->max_body);
}

static int pause_at(http_parser *parser, int mark)
{
    ((struct http_connection *)parser->data)->mark = mark;
    http_parser_pause(parser, 1);
    return 0;
}

/* The head is kept as texts, each ended by a NUL: the URL, and then names and values. Trailers are dropped.
 */
static int add_part(http_parser *parser, unsigned part, const char *bytes, size_t length)
{
    struct http_connection *connection = parser->data;
    struct exchange *exchange = connection->exchange;

    if (connection->state != CONNECTION_HEAD)
        return 0;
    if (memchr(bytes, '\0', length) || (part == PART_NAME && memchr(bytes, ' ', length)))
        return -1;
    if (part != connection->part) {
        buffer_add(&exchange->head, "", 1);
        exchange->field_count += part == PART_VALUE;
    }
    connection->part = part;
    buffer_add(&exchange->head, bytes, length);
    return 0;
}

static int on_url(http_parser *parser, const char *bytes, size_t length)
{
    return add_part(parser, PART_URL, bytes, length);
}

static int on_name(http_parser *parser, const char *bytes, size_t length)
{
    return add_part(parser, PART_NAME, bytes, length);
}

static int on_value(http_parser *parser, const char *bytes, size_t length)
{
    return add_part(parser, PART_VALUE, bytes, length);
}

static int on_head(http_parser *parser)
{
    return pause_at(parser, MARK_HEAD);
}

static int on_body(http_parser *parser, const char *bytes, size_t length)
{
    struct http_connection *connection = parser->data;
    struct exchange *exchange = connection->exchange;
    struct http_server *server = connection->server;

    if (exchange->body.length + length > server->options->max_body)
        return pause_at(parser, MARK_TOO_LARGE);
    if (server->held + length > http_server_room(server->options))
        return pause_at(parser, MARK_NO_ROOM);
    buffer_add(&exchange->body, bytes, length);
    exchange->held += length;
    server->held += length;
    return 0;
}

static int on_end(http_parser *parser)
{
    return pause_at(parser, MARK_END);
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
    const http_parser *parser = &connection->parser;
    struct http_server *server = connection->server;
    uint64_t length = parser->flags & F_CONTENTLENGTH ? parser->content_length : 0;

    exchange->method = http_method_str(parser->method);
    exchange->chunked = parser->http_major == 1 && parser->http_minor >= 1;
    split_head(exchange);
    connection->state = CONNECTION_BODY;
    /* An answer that comes before a body leaves the rest of the stream unreadable. */
    connection->keep_alive = !connection->surplus && exchange->chunked && http_should_keep_alive(parser) &&
                             !length && !exchange_header(exchange, "Transfer-Encoding");
    server->handlers->admit(server->context, exchange);
    if (!connection->exchange) {
        /* The parser has paused before the last byte of the head. */
        evbuffer_drain(bufferevent_get_input(connection->socket), 1);
    } else if (connection->surplus) {
        exchange_add_header(exchange, "Retry-After", "1");
        exchange_refuse(exchange, STATUS_UNAVAILABLE, "%zu connections are open (--max-connections)",
                        server->options->max_connections);
    } else if (length > server->options->max_body) {
        refuse_body(connection);
    } else if (exchange->chunked && !strcasecmp(exchange_header(exchange, "Expect") ?: "", "100-continue")) {
        bufferevent_write(connection->socket, go_ahead, sizeof(go_ahead) - 1);
    }
}

static void take_end(struct http_connection *connection)
{
    struct http_server *server = connection->server;

    connection->state = CONNECTION_SERVED;
    connection->keep_alive = connection->exchange->chunked && http_should_keep_alive(&connection->parser);
    evtimer_del(connection->timer);
    server->handlers->serve(server->context, connection->exchange);
}

static void begin(struct http_connection *connection)
{
    http_parser_init(&connection->parser, HTTP_REQUEST);
    connection->parser.data = connection;
    connection->exchange = exchange_new(connection);
    connection->state = CONNECTION_HEAD;
    connection->part = PART_URL;
    connection->head_size = 0;
    connection->keep_alive = false;
}

static void read_some(struct http_connection *connection, struct evbuffer *input)
{
    static const http_parser_settings settings = {
        .on_url = on_url,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_end,
    };
    struct exchange *exchange = connection->exchange;
    http_parser *parser = &connection->parser;
    size_t size = evbuffer_get_contiguous_space(input) ?: 1;

    connection->mark = MARK_NONE;
    http_parser_pause(parser, 0);
    size = http_parser_execute(parser, &settings, (char *)evbuffer_pullup(input, (ev_ssize_t)size), size);
    evbuffer_drain(input, size);
    if (connection->state == CONNECTION_HEAD)
        connection->head_size += size;

    if (connection->head_size > HTTP_SERVER_MAX_HEAD)
        exchange_refuse(exchange, STATUS_HEAD_TOO_LARGE, "the headers are longer than %d KiB",
                        HTTP_SERVER_MAX_HEAD >> 10);
    else if (connection->mark == MARK_HEAD)
        take_head(connection);
    else if (connection->mark == MARK_END)
        take_end(connection);
    else if (connection->mark == MARK_TOO_LARGE)
        refuse_body(connection);
    else if (connection->mark == MARK_NO_ROOM)
        exchange_refuse(exchange, STATUS_UNAVAILABLE, "too many large requests are waiting; try again");
    else if (parser->http_errno)
        exchange_refuse(exchange, STATUS_BAD_REQUEST, "the request is not valid HTTP/1.1 (%s)",
                        http_errno_description(parser->http_errno));
}

void request_parser_read(struct http_connection *connection)
{
    struct evbuffer *input = bufferevent_get_input(connection->socket);

    if (connection->state == CONNECTION_IDLE && evbuffer_get_length(input))
        begin(connection);
    while (connection->exchange && connection->state != CONNECTION_SERVED && evbuffer_get_length(input))
        read_some(connection, input);
}
