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

static void add_session(const struct liaison *liaison, struct evkeyvalq *headers)
{
    add_default(headers, LIAISON_SESSION_HEADER, liaison->session_id);
    add_default(headers, LABELS_VERSION_HEADER, liaison->version);
}

struct fetch *liaison_fetch(struct trip *trip, const char *method, struct json body,
                            void (*changed)(void *trip))
{
    struct liaison *liaison = trip->liaison;
    CLEANUP(evhttp_clear_headers) struct evkeyvalq headers = TAILQ_HEAD_INITIALIZER(headers);
    const struct evkeyval *header;

    TAILQ_FOREACH(header, &trip->headers, next)
        evhttp_add_header(&headers, header->key, header->value);
    if (TAILQ_EMPTY(&headers)) {
        add_default(&headers, "Accept",
                    body.start ? "application/json, text/event-stream" : "text/event-stream");
        add_default(&headers, "Last-Event-ID", body.start ? NULL : trip->last_event_id);
        if (body.start)
            labels_add(&liaison->labels, lenient_trim(body.start, body.length), &headers);
    }
    add_default(&headers, "Accept-Encoding", "identity");
    if (!trip->initializes || !body.start)
        add_session(liaison, &headers);
    return fetch_start(liaison->pool, method, &headers, body.start, body.length, changed, trip);
}

void liaison_hear_head(struct trip *trip, const struct leg *leg)
{
    struct liaison *liaison = trip->liaison;
    const char *id = evhttp_find_header(&leg->fetch->headers, LIAISON_SESSION_HEADER);

    if (trip->initializes && leg->fetch->status / 100 == 2 && id && *id) {
        free(liaison->session_id);
        liaison->session_id = memory_copy(id);
        liaison->expired = false;
    }
    /* Some servers with no stream of their own answer a GET so. */
    if (leg->fetch->status == HTTP_STATUS_NOT_FOUND && liaison->session_id && !trip->lasting)
        liaison->expired = true;
}

bool liaison_hear_server(struct trip *trip, struct json message)
{
    CLEANUP(buffer_release) struct buffer version = {0};
    struct liaison *liaison = trip->liaison;
    struct reply reply;

    if (!reply_read(message, &reply))
        return lenient_opens(message, '[');

    const struct request *request = request_find(&liaison->gate, &trip->route, reply.id);

    if (request && request->topic == TOPIC_TOOL_LIST)
        labels_learn(&liaison->labels, reply.result);
    if (trip->initializes && lenient_text(lenient_member(reply.result, "protocolVersion"), &version) == 0 &&
        version.length <= LONGEST_VERSION) {
        free(liaison->version);
        liaison->version = buffer_take(&version);
    }
    return true;
}

void liaison_hear_end(struct liaison *liaison, const struct leg *leg)
{
    /* Its other idle connections are unlikely to be better. */
    if (leg->fetch->failure)
        pool_flush(liaison->pool);
}

static void release(struct liaison *liaison)
{
    fetch_free(liaison->farewell);
    event_free(liaison->timer);
    labels_release(&liaison->labels);
    free(liaison->session_id);
    free(liaison->version);
    liaison->closed(liaison);
}

static void on_farewell(void *context)
{
    struct liaison *liaison = context;

    if (liaison->farewell->ended)
        release(liaison);
}

static bool is_busy(const struct liaison *liaison)
{
    const struct trip *trip;

    LIST_FOREACH(trip, &liaison->trips, entry) {
        if (trip_is_busy(trip))
            return true;
    }
    return false;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    CLEANUP(evhttp_clear_headers) struct evkeyvalq headers = TAILQ_HEAD_INITIALIZER(headers);
    struct liaison *liaison = context;
    bool mute = liaison->unreachable || liaison->expired;

    (void)fd, (void)what;
    if (liaison->state == LIAISON_DELETING) {
        release(liaison);
        return;
    }
    turnstile_turn_away(&liaison->gate.calls->turnstile, liaison->gate.party, true);
    if ((!mute && !warden_take_leave(liaison->gate.warden)) || is_busy(liaison)) {
        evtimer_add(liaison->timer, CLOCK_DELAY(LEAVING_INTERVAL));
        return;
    }
    while (!LIST_EMPTY(&liaison->trips))
        trip_destroy(LIST_FIRST(&liaison->trips), liaison->cause);
    gate_finish(&liaison->gate);
    warden_free(liaison->gate.warden);
    if (liaison->gate.party->number)
        party_leave(liaison->gate.party);
    liaison->state = LIAISON_DELETING;
    if (mute || !liaison->session_id) {
        release(liaison);
        return;
    }
    add_session(liaison, &headers);
    liaison->farewell = fetch_start(liaison->pool, "DELETE", &headers, NULL, 0, on_farewell, liaison);
    evtimer_add(liaison->timer, CLOCK_DELAY(DELETE_TIMEOUT_MS));
}

void liaison_init(struct liaison *liaison, struct party *party, struct pool *pool, void *owner)
{
    *liaison = (struct liaison){.pool = pool, .owner = owner};
    gate_init(&liaison->gate, party);
    liaison->timer = evtimer_new(liaison->gate.base, on_timer, liaison);
    liaison->own = trip_new(liaison, NULL, NULL);
    liaison->gate.warden = warden_new(&liaison->gate, &liaison->own->route, NULL);
}

void liaison_close(struct liaison *liaison, const char *cause, void (*closed)(struct liaison *liaison))
{
    if (liaison->state != LIAISON_OPEN)
        return;
    liaison->state = LIAISON_LEAVING;
    liaison->cause = cause;
    liaison->closed = closed;
    evtimer_add(liaison->timer, CLOCK_DELAY(0));
}
