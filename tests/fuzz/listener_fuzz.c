/* What a client sends on one connection. A back end gets only checked requests of the token's holder, and the
 * same ones however the bytes are cut. */
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "fuzz.h"
#include "http/server/connection.h"
#include "transport/proxy/backend.h"
#include "transport/proxy/checks.h"
#include "transport/proxy/grants.h"

#define TOKEN "0123456789abcdef"

struct recorder {
    struct backend backend; /* first, so that it converts to the whole */
    struct buffer served;
};

static struct proxy_options options = {
    .server = {.listen = "127.0.0.1:80",
               .origins = "https://app.example",
               .max_body = 1024,
               .max_connections = 1,
               .request_timeout = 60000},
};

static void serve(struct backend *backend, struct http_request *request)
{
    struct buffer *served = &((struct recorder *)backend)->served;
    struct exchange *exchange = request->exchange;
    const struct buffer *body = &exchange->body;

    REQUIRE(strstr(exchange_header(exchange, "Authorization") ?: "", TOKEN));
    REQUIRE(request->modern || !exchange_header(exchange, PROXY_SESSION_HEADER));
    REQUIRE(body->length <= options.server.max_body + 1);
    REQUIRE(request->verb != HTTP_REQUEST_POST || strcspn(body->data, "\r\n") == body->length - 1);
    buffer_add_format(served, "%s %s %zu\n", exchange->method, exchange->path, body->length);
    for (const struct field *field = exchange->fields; field->name; field++) {
        REQUIRE(!strpbrk(field->name, "\r\n :") && !strpbrk(field->value, "\r\n"));
        buffer_add_format(served, "%s\n", field->name);
    }
    buffer_add(served, body->data, body->length);
    if (request->long_lived) {
        exchange_begin(exchange, STATUS_OK, "text/event-stream");
        exchange_end(exchange);
    } else {
        http_request_refuse(request, STATUS_OK, RPC_INTERNAL_ERROR, "there is no server");
    }
}

static void settle(struct event_base *base, int client)
{
    char response[4096];

    do
        event_base_loop(base, EVLOOP_NONBLOCK);
    while (read(client, response, sizeof(response)) > 0);
}

static struct buffer converse(struct grants *grants, const uint8_t *data, size_t size, size_t step)
{
    struct recorder recorder = {.backend.serve = serve};
    struct proxy proxy = {.options = &options, .grants = grants, .backend = &recorder.backend};
    struct http_server server = {&options.server, &proxy_check_handlers, &proxy, event_base_new(),
                                 .loopback = true};
    int ends[2];

    proxy.server = &server;
    TAILQ_INIT(&server.connections);
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    http_connection_new(&server, ends[0], false);
    for (size_t at = 0; at < size; at += step) {
        (void)send(ends[1], data + at, MIN(step, size - at), MSG_NOSIGNAL);
        settle(server.base, ends[1]);
    }
    close(ends[1]);
    event_base_loop(server.base, 0);
    REQUIRE(!server.connection_count && !server.held && !proxy.working);
    event_base_free(server.base);
    return recorder.served;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char tokens[] = TOKEN " holder\n";
    static struct grants *grants;

    if (!grants) {
        (void)signal(SIGPIPE, SIG_IGN);
        options.tokens_path = fuzz_file(tokens, strlen(tokens));
        REQUIRE(grants_load(&options, &grants, &(struct error){0}) == 0);
    }

    CLEANUP(buffer_release) struct buffer whole = converse(grants, data, size, size);
    CLEANUP(buffer_release) struct buffer cut = converse(grants, data, size, size % 61 + 1);

    REQUIRE(fuzz_same(&whole, &cut));
    return 0;
}
