/* The socket to the daemon blocks. The daemon answers each request at once, so the listener waits only while
 * the daemon is busy, and never has more than one request under way. */
#include "daemon/dashboard/listener/listener.h"

#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/callback.h"
#include "base/text.h"
#include "daemon/dashboard/listener/routes.h"

enum {
    MAX_BODY = 16 << 10,
    MAX_CONNECTIONS = 128,
    REQUEST_TIMEOUT_MS = 10000,
};

/* Exits if the daemon has gone. */
static void receive(void *bytes, size_t length)
{
    for (size_t at = 0; at < length;) {
        ssize_t size = TEMP_FAILURE_RETRY(recv(DASHBOARD_FD_DAEMON, (char *)bytes + at, length - at, 0));

        if (size <= 0)
            _exit(EXIT_SUCCESS);
        at += (size_t)size;
    }
}

/* Reads one answer, and returns its status. A late one goes to its own client, and gives 0. */
static int read_answer(struct dashboard_listener *listener, struct buffer *body)
{
    struct dashboard_answer answer;

    receive(&answer, sizeof(answer));
    receive(buffer_reserve(body, answer.length), answer.length);
    buffer_resize(body, answer.length);
    if (!answer.is_late)
        return (int)answer.status;

    size_t at = 0;

    while (at < listener->waiting_count && routes_find(listener->waiting[at]) != answer.route)
        at++;
    assert(at < listener->waiting_count);

    struct exchange *oldest = listener->waiting[at];

    memmove(listener->waiting + at, listener->waiting + at + 1,
            (--listener->waiting_count - at) * sizeof(void *));
    routes_reply(oldest, (int)answer.status, body);
    buffer_release(body);
    return 0;
}

int dashboard_listener_ask(struct dashboard_listener *listener, const struct dashboard_request *request,
                           struct buffer *body)
{
    int status = 0;

    if (TEMP_FAILURE_RETRY(send(DASHBOARD_FD_DAEMON, request, sizeof(*request), 0)) != sizeof(*request))
        _exit(EXIT_SUCCESS);
    while (!status)
        status = read_answer(listener, body);
    return status;
}

static void read_late_answer(struct dashboard_listener *listener)
{
    CLEANUP(buffer_release) struct buffer body = {0};
    char byte;

    /* A request in the same turn of the loop may have taken the answer already. */
    if (recv(DASHBOARD_FD_DAEMON, &byte, 1, MSG_PEEK | MSG_DONTWAIT) >= 0 || errno != EAGAIN)
        (void)read_answer(listener, &body);
}

DEFINE_CALLBACK(on_readable, read_late_answer)

int dashboard_listener_run(int argc, char **argv)
{
    if (argc < 3 || isfdtype(DASHBOARD_FD_PORT, S_IFSOCK) != 1)
        return log_error(EXIT_FAILURE, "only a daemon starts " DASHBOARD_COMMAND "; use `daemon --listen`");
    unprivileged_begin("forkfence-http");
    (void)signal(SIGPIPE, SIG_IGN);

    struct dashboard_listener listener = {
        .options = {.listen = argv[1],
                    .hosts = argv[3],
                    .max_body = MAX_BODY,
                    .max_connections = MAX_CONNECTIONS,
                    .request_timeout = REQUEST_TIMEOUT_MS},
    };
    struct tls_copies tls = {DASHBOARD_FD_TLS_CERT, DASHBOARD_FD_TLS_KEY};
    struct event_base *base = event_base_new();
    struct http_server *server;
    struct error error;

    if (!base)
        memory_exhausted();
    if (http_server_adopt(&listener.options, DASHBOARD_FD_PORT, text_equal(argv[2], "https") ? &tls : NULL,
                          &server, &error) < 0)
        return log_error(EXIT_FAILURE, "%s", error.text);
    http_server_start(server, base, &routes_handlers, &listener);
    event_add(event_new(base, DASHBOARD_FD_DAEMON, EV_READ | EV_PERSIST, on_readable, &listener), NULL);
    event_base_dispatch(base);
    return EXIT_FAILURE;
}
