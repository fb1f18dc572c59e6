/* What the proxy's checks let a back end see and answer for OAuth. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>
#include <sys/socket.h>

#include "http/server/connection.h"
#include "transport/proxy/backend.h"
#include "transport/proxy/checks.h"

#define TOKEN "0123456789abcdef"
#define METADATA "GET " PROXY_RESOURCE_METADATA_PATH
#define LOCAL " HTTP/1.1\r\nHost: localhost\r\n"

struct setup {
    bool has_tokens;
    bool lacks_hook;
    bool drains;
};

/* Sends back the Authorization header that it was given. */
static void serve(struct backend *backend, struct http_request *request)
{
    (void)backend;
    exchange_add_header(request->exchange, "WWW-Authenticate", request->authorization ?: "hidden");
    http_request_refuse(request, STATUS_FORBIDDEN, RPC_INVALID_REQUEST, "refused");
}

static void serve_resource_metadata(struct backend *backend, struct exchange *exchange)
{
    (void)backend;
    exchange_reply(exchange, STATUS_OK, NULL, exchange->path, strlen(exchange->path));
}

/* Sends a request with no body, and checks that the response has `expected` in it. */
static void check_response(struct setup setup, const char *head, const char *expected)
{
    char tokens_path[] = "/tmp/forkfence-tokens-XXXXXX";
    CLEANUP(closep) int tokens = mkstemp(tokens_path);
    CLEANUP(freep) char *request = memory_format("%s\r\n", head);
    struct proxy_options options = {
        .server = {.listen = "127.0.0.1:80", .max_connections = 1, .request_timeout = 60000},
        .tokens_path = setup.has_tokens ? tokens_path : NULL,
    };
    struct backend backend = {.serve = serve,
                              .serve_resource_metadata = setup.lacks_hook ? NULL : serve_resource_metadata};
    struct proxy proxy = {
        .options = &options, .backend = &backend, .state = setup.drains ? PROXY_DRAINING : PROXY_SERVING};
    struct http_server server = {&options.server, &proxy_check_handlers, &proxy, event_base_new(),
                                 .loopback = true};
    char response[1024] = {0};
    int ends[2];

    assert_true(dprintf(tokens, TOKEN " alice\n") > 0);
    assert_int_equal(grants_load(&options, &proxy.grants, &(struct error){0}), 0);
    unlink(tokens_path);
    proxy.server = &server;
    TAILQ_INIT(&server.connections);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends), 0);
    http_connection_new(&server, ends[0], false);
    assert_int_equal(write(ends[1], request, strlen(request)), strlen(request));
    event_base_loop(server.base, EVLOOP_NONBLOCK);
    assert_true(read(ends[1], response, sizeof(response) - 1) > 0);
    close(ends[1]);
    event_base_loop(server.base, 0);
    event_base_free(server.base);
    grants_free(proxy.grants);
    if (!strstr(response, expected))
        fail_msg("no \"%s\" in %s", expected, response);
}

static void a_back_end_never_gets_one_of_the_proxys_tokens(void **state)
{
    static const char head[] = "GET /mcp" LOCAL "Authorization: Bearer " TOKEN "\r\n";

    (void)state;
    check_response((struct setup){0}, head, "WWW-Authenticate: Bearer " TOKEN "\r\n");
    check_response((struct setup){.has_tokens = true}, head, "WWW-Authenticate: hidden\r\n");
}

static void the_hook_gets_its_path_and_those_below(void **state)
{
    (void)state;
    check_response((struct setup){0}, METADATA LOCAL, " 200 ");
    check_response((struct setup){0}, METADATA "/mcp" LOCAL, "\r\n" PROXY_RESOURCE_METADATA_PATH "/mcp");
    check_response((struct setup){0}, METADATA "s" LOCAL, " 404 ");
}

static void there_is_no_metadata_with_tokens_or_without_a_hook(void **state)
{
    (void)state;
    check_response((struct setup){.has_tokens = true}, METADATA LOCAL, " 404 ");
    check_response((struct setup){.lacks_hook = true}, METADATA LOCAL, " 404 ");
}

static void the_checks_come_before_the_hook(void **state)
{
    (void)state;
    check_response((struct setup){0}, METADATA " HTTP/1.1\r\nHost: other.example\r\n", " 403 ");
    check_response((struct setup){0}, METADATA LOCAL "Origin: https://other.example\r\n", " 403 ");
    check_response((struct setup){0}, METADATA LOCAL "Host: localhost\r\n", " 400 ");
    check_response((struct setup){0}, "DELETE " PROXY_RESOURCE_METADATA_PATH LOCAL, " 405 ");
    check_response((struct setup){.drains = true}, METADATA LOCAL, " 503 ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_back_end_never_gets_one_of_the_proxys_tokens),
        cmocka_unit_test(the_hook_gets_its_path_and_those_below),
        cmocka_unit_test(there_is_no_metadata_with_tokens_or_without_a_hook),
        cmocka_unit_test(the_checks_come_before_the_hook),
    };

    return cmocka_run_group_tests_name("proxy_checks", tests, NULL, NULL);
}
