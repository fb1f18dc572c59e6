#include "transport/upstream/session.h"

#include <event2/http.h>

#include "base/clock.h"
#include "base/text.h"
#include "gate/sandboxes/tracker.h"
#include "mcp/reply.h"

enum {
    LEAVING_INTERVAL = 10,
    DELETE_TIMEOUT_MS = 1500,
    LONGEST_VERSION = 64,
};

static void add_default(struct evkeyvalq *headers, const char *name, const char *value)
{
    if (value && !evhttp_find_header(headers, name))
        evhttp_add_header(headers, name, value);
}

static void add_session(const struct upstream *upstream, struct evkeyvalq *headers)
{
    add_default(headers, UPSTREAM_SESSION_SESSION_HEADER, upstream->session_id);
    add_default(headers, MCP_HEADERS_VERSION_HEADER, upstream->version);
}

struct fetch *upstream_session_fetch(struct upstream_request *upstream_request, const char *method,
                                     struct json body, void (*changed)(void *upstream_request))
{
    struct upstream *upstream = upstream_request->upstream;
    CLEANUP(evhttp_clear_headers) struct evkeyvalq headers = TAILQ_HEAD_INITIALIZER(headers);
    const struct evkeyval *header;

    TAILQ_FOREACH(header, &upstream_request->headers, next)
        evhttp_add_header(&headers, header->key, header->value);
    if (TAILQ_EMPTY(&headers)) {
        add_default(&headers, "Accept",
                    body.start ? "application/json, text/event-stream" : "text/event-stream");
        add_default(&headers, "Last-Event-ID", body.start ? NULL : upstream_request->last_event_id);
        if (body.start)
            mcp_headers_add(&upstream->mcp_headers, lenient_trim(body.start, body.length), &headers);
    }
    add_default(&headers, "Accept-Encoding", "identity");
    if (!upstream_request->initializes || !body.start)
        add_session(upstream, &headers);
    return fetch_start(upstream->pool, method, &headers, body.start, body.length, changed, upstream_request);
}

void upstream_session_hear_head(struct upstream_request *upstream_request, const struct reader *reader)
{
    struct upstream *upstream = upstream_request->upstream;
    const char *id = evhttp_find_header(&reader->fetch->headers, UPSTREAM_SESSION_SESSION_HEADER);

    if (upstream_request->initializes && reader->fetch->status / 100 == 2 && id && *id) {
        free(upstream->session_id);
        upstream->session_id = memory_copy(id);
        upstream->expired = false;
    }
    /* Some servers with no stream of their own answer a GET so. */
    if (reader->fetch->status == HTTP_STATUS_NOT_FOUND && upstream->session_id &&
        !upstream_request->long_lived)
        upstream->expired = true;
}

bool upstream_session_hear_server(struct upstream_request *upstream_request, struct json message)
{
    CLEANUP(buffer_release) struct buffer version = {0};
    struct upstream *upstream = upstream_request->upstream;
    struct reply reply;

    if (!reply_read(message, &reply))
        return lenient_opens(message, '[');

    const struct request *request = request_find(&upstream->gate, &upstream_request->route, reply.id);

    if (request && request->topic == TOPIC_TOOL_LIST)
        mcp_headers_learn(&upstream->mcp_headers, reply.result);
    if (upstream_request->initializes &&
        lenient_text(lenient_member(reply.result, "protocolVersion"), &version) == 0 &&
        version.length <= LONGEST_VERSION) {
        free(upstream->version);
        upstream->version = buffer_take(&version);
    }
    return true;
}

void upstream_session_hear_end(struct upstream *upstream, const struct reader *reader)
{
    /* Its other idle connections are unlikely to be better. */
    if (reader->fetch->failure)
        pool_flush(upstream->pool);
}

static void release(struct upstream *upstream)
{
    fetch_free(upstream->delete_request);
    event_free(upstream->timer);
    mcp_headers_release(&upstream->mcp_headers);
    free(upstream->session_id);
    free(upstream->version);
    upstream->closed(upstream);
}

static void on_delete_request(void *context)
{
    struct upstream *upstream = context;

    if (upstream->delete_request->ended)
        release(upstream);
}

static bool is_busy(const struct upstream *upstream)
{
    const struct upstream_request *upstream_request;

    LIST_FOREACH(upstream_request, &upstream->upstream_requests, entry) {
        if (upstream_request_is_busy(upstream_request))
            return true;
    }
    return false;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    CLEANUP(evhttp_clear_headers) struct evkeyvalq headers = TAILQ_HEAD_INITIALIZER(headers);
    struct upstream *upstream = context;
    bool mute = upstream->unreachable || upstream->expired;

    (void)fd, (void)what;
    if (upstream->state == UPSTREAM_SESSION_DELETING) {
        release(upstream);
        return;
    }
    call_queue_refuse_waiting(&upstream->gate.calls->queue, upstream->gate.client, true);
    if ((!mute && !sandbox_tracker_ready_to_close(upstream->gate.tracker)) || is_busy(upstream)) {
        evtimer_add(upstream->timer, CLOCK_DELAY(LEAVING_INTERVAL));
        return;
    }
    while (!LIST_EMPTY(&upstream->upstream_requests))
        upstream_request_destroy(LIST_FIRST(&upstream->upstream_requests), upstream->cause);
    gate_finish(&upstream->gate);
    sandbox_tracker_free(upstream->gate.tracker);
    if (upstream->gate.client->number)
        gate_client_leave(upstream->gate.client);
    upstream->state = UPSTREAM_SESSION_DELETING;
    if (mute || !upstream->session_id) {
        release(upstream);
        return;
    }
    add_session(upstream, &headers);
    upstream->delete_request =
        fetch_start(upstream->pool, "DELETE", &headers, NULL, 0, on_delete_request, upstream);
    evtimer_add(upstream->timer, CLOCK_DELAY(DELETE_TIMEOUT_MS));
}

void upstream_session_init(struct upstream *upstream, struct gate_client *client, struct pool *pool,
                           void *owner)
{
    *upstream = (struct upstream){.pool = pool, .owner = owner};
    gate_init(&upstream->gate, client);
    upstream->timer = evtimer_new(upstream->gate.base, on_timer, upstream);
    upstream->own = upstream_request_new(upstream, NULL, NULL);
    upstream->gate.tracker = sandbox_tracker_new(&upstream->gate, &upstream->own->route, NULL);
}

void upstream_session_close(struct upstream *upstream, const char *cause,
                            void (*closed)(struct upstream *upstream))
{
    if (upstream->state != UPSTREAM_SESSION_OPEN)
        return;
    upstream->state = UPSTREAM_SESSION_LEAVING;
    upstream->cause = cause;
    upstream->closed = closed;
    evtimer_add(upstream->timer, CLOCK_DELAY(0));
}
