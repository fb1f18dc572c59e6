#include "http/client/request.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/http.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>

enum {
    MAX_WAITING = 64 << 10,
    LARGEST_HEAD = 64 << 10,
    /* An idle connection is dropped before the upstream would drop it. Many do so after 5 s. */
    USUAL_LIFETIME = 4000,
    LIFETIME_MARGIN = 1000,
    LONGEST_LIFETIME = 60000,
};

static void fail(struct fetch *fetch, const char *what, const char *cause)
{
    fetch->ended = true;
    fetch->failure = memory_format("%s %s: %s", what, pool_destination(fetch->pool)->name, cause);
    if (fetch->connection)
        bufferevent_free(TAKE(fetch->connection));
}

static void keep_header(struct fetch *fetch)
{
    if (fetch->in_value && !fetch->status)
        evhttp_add_header(&fetch->headers, buffer_text(&fetch->name), buffer_text(&fetch->value));
    buffer_release(&fetch->name);
    buffer_release(&fetch->value);
    fetch->in_value = false;
}

static int add_to_head(struct fetch *fetch, struct buffer *part, const char *bytes, size_t length)
{
    buffer_add(part, bytes, length);
    fetch->head_size += length;
    return fetch->head_size > LARGEST_HEAD;
}

static int on_name(http_parser *parser, const char *bytes, size_t length)
{
    struct fetch *fetch = parser->data;

    if (fetch->in_value)
        keep_header(fetch);
    return add_to_head(fetch, &fetch->name, bytes, length);
}

static int on_value(http_parser *parser, const char *bytes, size_t length)
{
    struct fetch *fetch = parser->data;

    fetch->in_value = true;
    return add_to_head(fetch, &fetch->value, bytes, length);
}

static int on_head(http_parser *parser)
{
    struct fetch *fetch = parser->data;
    int status = (int)parser->status_code;

    keep_header(fetch);
    if (status < HTTP_STATUS_OK)
        evhttp_clear_headers(&fetch->headers);
    else
        fetch->status = status;
    if (status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        return -1;
    return status < HTTP_STATUS_OK || status == HTTP_STATUS_NO_CONTENT || status == HTTP_STATUS_NOT_MODIFIED;
}

static int on_body(http_parser *parser, const char *bytes, size_t length)
{
    return evbuffer_add(((struct fetch *)parser->data)->body, bytes, length);
}

static int on_complete(http_parser *parser)
{
    struct fetch *fetch = parser->data;

    fetch->ended = fetch->status != 0;
    http_parser_pause(parser, fetch->ended);
    return 0;
}

static size_t parse(struct fetch *fetch, const char *bytes, size_t length)
{
    static const http_parser_settings settings = {
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_complete,
    };

    return http_parser_execute(&fetch->parser, &settings, bytes, length);
}

static int64_t lifetime(const struct fetch *fetch)
{
    const char *hint = strcasestr(evhttp_find_header(&fetch->headers, "Keep-Alive") ?: "", "timeout=");
    long seconds = hint ? strtol(hint + strlen("timeout="), NULL, 10) : 0;

    if (!http_should_keep_alive(&fetch->parser) ||
        evbuffer_get_length(bufferevent_get_input(fetch->connection)) ||
        evbuffer_get_length(bufferevent_get_output(fetch->connection)))
        return 0;
    return hint ? MIN(MAX(seconds, 0), LONGEST_LIFETIME / 1000) * 1000 - LIFETIME_MARGIN : USUAL_LIFETIME;
}

static void on_read(struct bufferevent *connection, void *context)
{
    struct fetch *fetch = context;
    struct evbuffer *input = bufferevent_get_input(connection);

    for (size_t length; !fetch->ended && !fetch->parser.http_errno && evbuffer_get_length(input);) {
        length = evbuffer_get_contiguous_space(input) ?: evbuffer_get_length(input);
        evbuffer_drain(input, parse(fetch, (char *)evbuffer_pullup(input, (ssize_t)length), length));
    }
    if (fetch->ended) {
        pool_keep(fetch->pool, connection, lifetime(fetch));
        fetch->connection = NULL;
    } else if (fetch->parser.http_errno) {
        fail(fetch, "cannot read the answer of the upstream",
             fetch->head_size > LARGEST_HEAD ? "its headers are too long" : "it is not HTTP/1.1");
    } else if (evbuffer_get_length(fetch->body) >= MAX_WAITING) {
        fetch->paused = true;
        bufferevent_disable(connection, EV_READ);
    }
    fetch->changed(fetch->owner);
}

static void on_event(struct bufferevent *connection, short what, void *context)
{
    struct fetch *fetch = context;
    int number = what & BEV_EVENT_ERROR ? errno : 0;

    /* An upstream that refuses a request may answer before it has read it all. */
    if (what & BEV_EVENT_WRITING && !pool_destination(fetch->pool)->tls)
        return;
    if (what & BEV_EVENT_EOF && fetch->status)
        (void)parse(fetch, NULL, 0);
    if (!fetch->ended) {
        fail(fetch, "lost the upstream",
             number && number != EAGAIN ? strerror(number) : "it closed the connection");
    } else {
        bufferevent_free(connection);
        fetch->connection = NULL;
    }
    fetch->changed(fetch->owner);
}

static void on_written(struct bufferevent *connection, void *context)
{
    struct fetch *fetch = context;

    if (evbuffer_get_length(bufferevent_get_output(connection)))
        return;
    pool_load(fetch->pool)->unsent -= fetch->unsent;
    fetch->unsent = 0;
}

static void send_on(struct fetch *fetch, struct bufferevent *connection)
{
    fetch->connection = connection;
    fetch->sent = true;
    bufferevent_setcb(connection, on_read, on_written, on_event, fetch);
    /* This saves a turn of the loop. What is left, or has failed, is left to it. */
    if (!pool_destination(fetch->pool)->tls)
        (void)evbuffer_write(fetch->request, bufferevent_getfd(connection));
    if (evbuffer_get_length(fetch->request))
        bufferevent_write_buffer(connection, fetch->request);
    on_written(connection, fetch);
    bufferevent_enable(connection, EV_READ);
    evbuffer_free(TAKE(fetch->request));
}

static void on_dialled(void *context, struct bufferevent *connection, const char *failure)
{
    struct fetch *fetch = context;

    fetch->dial = NULL;
    if (connection)
        send_on(fetch, connection);
    else
        fail(fetch, "cannot reach the upstream", failure);
    fetch->changed(fetch->owner);
}

/* The destination's own headers win. */
static void add_head(struct evbuffer *out, const struct destination *destination, const char *method,
                     const struct evkeyvalq *headers)
{
    const struct evkeyval *header;

    evbuffer_add_printf(out, "%s %s HTTP/1.1\r\n", method, destination->target);
    if (!evhttp_find_header(&destination->headers, "Host"))
        evbuffer_add_printf(out, "Host: %s\r\n", destination->authority);
    if (!evhttp_find_header(&destination->headers, "User-Agent"))
        evbuffer_add_printf(out, "User-Agent: forkfence/" FORKFENCE_VERSION "\r\n");
    TAILQ_FOREACH(header, &destination->headers, next)
        evbuffer_add_printf(out, "%s: %s\r\n", header->key, header->value);
    TAILQ_FOREACH(header, headers, next) {
        if (!evhttp_find_header(&destination->headers, header->key) &&
            destination_is_header_value(header->value))
            evbuffer_add_printf(out, "%s: %s\r\n", header->key, header->value);
    }
}

struct fetch *fetch_start(struct pool *pool, const char *method, const struct evkeyvalq *headers,
                          const char *body, size_t length, void (*changed)(void *owner), void *owner)
{
    struct fetch *fetch = memory_new(1, sizeof(*fetch));
    struct bufferevent *connection = pool_take(pool);

    *fetch = (struct fetch){
        .body = evbuffer_new(), .pool = pool, .changed = changed, .owner = owner, .request = evbuffer_new()};
    if (!fetch->body || !fetch->request)
        memory_exhausted();
    fetch->unsent = length;
    pool_load(pool)->unsent += length;
    pool_load(pool)->fetches++;
    TAILQ_INIT(&fetch->headers);
    http_parser_init(&fetch->parser, HTTP_RESPONSE);
    fetch->parser.data = fetch;
    add_head(fetch->request, pool_destination(pool), method, headers);
    if (body)
        evbuffer_add_printf(fetch->request, "Content-Type: application/json\r\nContent-Length: %zu\r\n",
                            length);
    if (evbuffer_add(fetch->request, "\r\n", 2) < 0 ||
        (body && evbuffer_add(fetch->request, body, length) < 0))
        memory_exhausted();
    if (connection)
        send_on(fetch, connection);
    else
        fetch->dial = pool_dial(pool, on_dialled, fetch);
    return fetch;
}

void fetch_read_on(struct fetch *fetch)
{
    if (!fetch->paused || !fetch->connection || evbuffer_get_length(fetch->body) >= MAX_WAITING)
        return;
    fetch->paused = false;
    bufferevent_enable(fetch->connection, EV_READ);
}

void fetch_free(struct fetch *fetch)
{
    if (!fetch)
        return;
    pool_load(fetch->pool)->unsent -= fetch->unsent;
    pool_load(fetch->pool)->fetches--;
    dial_cancel(fetch->dial);
    if (fetch->connection)
        bufferevent_free(fetch->connection);
    if (fetch->request)
        evbuffer_free(fetch->request);
    evbuffer_free(fetch->body);
    evhttp_clear_headers(&fetch->headers);
    buffer_release(&fetch->name);
    buffer_release(&fetch->value);
    free(fetch->failure);
    free(fetch);
}
