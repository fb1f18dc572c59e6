/* The back end with a stdio server for each session: the server's side of Streamable HTTP. */
#include "transport/proxy/backend.h"
#include "gate/session/shared_loop.h"
#include "protocol/connect.h"
#include "transport/proxy_stdio/session.h"

struct stdio {
    struct backend backend; /* first, so that it converts to the whole */
    struct proxy *proxy;
};

static void serve_modern(struct proxy *proxy, struct visit *visit)
{
    /* Such a notification or reply would name an id that many clients may be using. */
    if (visit->message.kind == MESSAGE_CANCELLATION || visit->message.kind == MESSAGE_REPLY) {
        exchange_reply(visit->exchange, STATUS_ACCEPTED, NULL, NULL, 0);
    } else if (visit->grant->seat) {
        seat_join(visit->grant->seat, visit);
        post_new((struct booth *)visit->seat, visit);
    } else if (seat_has_room(proxy, visit)) {
        post_new(booth_new(proxy, visit), visit);
    }
}

static void serve_get(struct booth *booth, struct visit *visit)
{
    const char *last = exchange_header(visit->exchange, "Last-Event-ID");
    uint64_t number = 0;
    uint64_t event = booth->news.written;
    struct post *post;

    if (last && !stream_read_id(last, &number, &event)) {
        exchange_refuse(visit->exchange, STATUS_BAD_REQUEST, "Last-Event-ID names no event of this session");
        return;
    }
    TAILQ_FOREACH(post, &booth->posts, entry) {
        if (post->stream.number == number && post->stream.begun && post->state == POST_SENT)
            break;
    }
    /* 204 tells a client of SSE that nothing more will come. */
    if (post)
        post_resume(post, visit, event);
    else if (number == booth->news.number)
        stream_resume(&booth->news, visit, event);
    else
        exchange_reply(visit->exchange, STATUS_NO_CONTENT, NULL, NULL, 0);
}

static void serve_session(struct booth *booth, struct visit *visit)
{
    if (visit->verb == VISIT_DELETE) {
        booth->farewell = visit->exchange;
        seat_end(&booth->seat);
    } else if ((visit->verb == VISIT_GET || visit->is_batch) && !visit_takes_stream(visit)) {
        exchange_refuse(visit->exchange, STATUS_NOT_ACCEPTABLE, "Accept must allow text/event-stream");
    } else if (visit->verb == VISIT_GET) {
        serve_get(booth, visit);
    } else {
        post_new(booth, visit);
    }
}

static void serve(struct backend *backend, struct visit *visit)
{
    struct proxy *proxy = ((struct stdio *)backend)->proxy;

    if (visit->seat) {
        serve_session((struct booth *)visit->seat, visit);
    } else if (visit->modern) {
        serve_modern(proxy, visit);
    } else if (visit->verb != VISIT_POST) {
        exchange_add_header(visit->exchange, "Allow", "POST");
        exchange_refuse(visit->exchange, STATUS_BAD_METHOD,
                        "%s needs " PROXY_SESSION_HEADER
                        "; the deprecated HTTP+SSE transport is not supported",
                        visit->exchange->method);
    } else if (!visit->initializes) {
        visit_refuse(visit, STATUS_BAD_REQUEST, RPC_INVALID_REQUEST,
                     PROXY_SESSION_HEADER " is missing; send initialize first, to get one");
    } else if (seat_has_room(proxy, visit)) {
        post_new(booth_new(proxy, visit), visit);
    }
}

/* The loss of a private daemon ends the proxy, but the host's may come back. */
static const char *fault(struct backend *backend)
{
    const char *address = ((struct stdio *)backend)->proxy->home.address;
    CLEANUP(closep) int fd = address ? connect_to_daemon(address, &(struct error){0}) : -1;

    return address && fd < 0 ? "the daemon cannot be reached" : NULL;
}

static void release(struct backend *backend)
{
    free(backend);
}

struct backend *stdio_open(struct proxy *proxy, void *context)
{
    (void)context;
    if (!guest_open_home(&proxy->home, &proxy->home_options, proxy->options->max_sessions))
        return NULL;

    struct stdio *stdio = memory_new(1, sizeof(*stdio));

    *stdio = (struct stdio){{serve, fault, release}, proxy};
    return &stdio->backend;
}
