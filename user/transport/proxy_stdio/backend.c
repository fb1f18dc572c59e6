/* The back end with a stdio server for each session: the server's side of Streamable HTTP. */
#include "transport/proxy/backend.h"
#include "gate/session/shared_loop.h"
#include "protocol/connect.h"
#include "transport/proxy_stdio/session.h"

struct stdio {
    struct backend backend; /* first, so that it converts to the whole */
    struct proxy *proxy;
};

static void serve_modern(struct proxy *proxy, struct http_request *request)
{
    /* Such a notification or reply would name an id that many clients may be using. */
    if (request->message.kind == MESSAGE_CANCELLATION || request->message.kind == MESSAGE_REPLY) {
        exchange_reply(request->exchange, STATUS_ACCEPTED, NULL, NULL, 0);
    } else if (request->grant->mcp_session) {
        mcp_session_join(request->grant->mcp_session, request);
        post_new((struct stdio_session *)request->mcp_session, request);
    } else if (mcp_session_has_room(proxy, request)) {
        post_new(stdio_session_new(proxy, request), request);
    }
}

static void serve_get(struct stdio_session *stdio_session, struct http_request *request)
{
    const char *last = exchange_header(request->exchange, "Last-Event-ID");
    uint64_t number = 0;
    uint64_t event = stdio_session->get_stream.written;
    struct post *post;

    if (last && !stream_read_id(last, &number, &event)) {
        exchange_refuse(request->exchange, STATUS_BAD_REQUEST,
                        "Last-Event-ID names no event of this session");
        return;
    }
    TAILQ_FOREACH(post, &stdio_session->posts, entry) {
        if (post->stream.number == number && post->stream.begun && post->state == POST_SENT)
            break;
    }
    /* 204 tells a client of SSE that nothing more will come. */
    if (post)
        post_resume(post, request, event);
    else if (number == stdio_session->get_stream.number)
        stream_resume(&stdio_session->get_stream, request, event);
    else
        exchange_reply(request->exchange, STATUS_NO_CONTENT, NULL, NULL, 0);
}

static void serve_session(struct stdio_session *stdio_session, struct http_request *request)
{
    if (request->verb == HTTP_REQUEST_DELETE) {
        stdio_session->delete_request = request->exchange;
        mcp_session_end(&stdio_session->mcp_session);
    } else if ((request->verb == HTTP_REQUEST_GET || request->is_batch) &&
               !http_request_takes_stream(request)) {
        exchange_refuse(request->exchange, STATUS_NOT_ACCEPTABLE, "Accept must allow text/event-stream");
    } else if (request->verb == HTTP_REQUEST_GET) {
        serve_get(stdio_session, request);
    } else {
        post_new(stdio_session, request);
    }
}

static void serve(struct backend *backend, struct http_request *request)
{
    struct proxy *proxy = ((struct stdio *)backend)->proxy;

    if (request->mcp_session) {
        serve_session((struct stdio_session *)request->mcp_session, request);
    } else if (request->modern) {
        serve_modern(proxy, request);
    } else if (request->verb != HTTP_REQUEST_POST) {
        exchange_add_header(request->exchange, "Allow", "POST");
        exchange_refuse(request->exchange, STATUS_BAD_METHOD,
                        "%s needs " PROXY_SESSION_HEADER
                        "; the deprecated HTTP+SSE transport is not supported",
                        request->exchange->method);
    } else if (!request->initializes) {
        http_request_refuse(request, STATUS_BAD_REQUEST, RPC_INVALID_REQUEST,
                            PROXY_SESSION_HEADER " is missing; send initialize first, to get one");
    } else if (mcp_session_has_room(proxy, request)) {
        post_new(stdio_session_new(proxy, request), request);
    }
}

/* The loss of a private daemon ends the proxy, but the host's may come back. */
static const char *fault(struct backend *backend)
{
    const char *address = ((struct stdio *)backend)->proxy->loop_owner.address;
    CLEANUP(closep) int fd = address ? connect_to_daemon(address, &(struct error){0}) : -1;

    return address && fd < 0 ? "the daemon cannot be reached" : NULL;
}

static void release(struct backend *backend)
{
    free(backend);
}

struct backend *stdio_backend_open(struct proxy *proxy, void *context)
{
    (void)context;
    if (!loop_owner_open(&proxy->loop_owner, &proxy->loop_owner_options, proxy->options->max_sessions))
        return NULL;

    struct stdio *stdio = memory_new(1, sizeof(*stdio));

    *stdio = (struct stdio){{serve, fault, release}, proxy};
    return &stdio->backend;
}
