#include "transport/upstream/run.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/io/line_reader.h"
#include "base/io/writer.h"
#include "gate/rpc/request.h"
#include "mcp/json_lenient.h"
#include "mcp/message.h"
#include "transport/stdio/client_process.h"
#include "transport/upstream/session.h"

enum {
    MAX_TRIPS = 512,
    MAX_BACKLOG = 1 << 20,
    LEAVING_TIMEOUT_MS = 2000, /* for replies, once the client's input has ended */
    ORDER_TIMEOUT_MS = 10000,  /* for the upstream to accept a message that later ones must not overtake */
    USUAL_RETRY = 1000,
    SLOWEST_RETRY = 30000,
    MAX_FRUITLESS = 3, /* attempts in a row to resume the stream of a request */
};

struct bridge {
    struct session *session;
    struct liaison liaison;
    struct line_reader input;
    struct partial_message partial; /* of a line that is too long */
    struct writer output;
    struct client client_process;
    bool with_gate; /* the last line is still in use */
    struct passage *barrier;
    struct passage *news; /* the upstream's own stream */
    size_t trip_count;
    bool stalled; /* a trip waits for the client to read */
    bool modern;
    bool closed;
    struct event *order_timer;
    struct event *exit_timer;
};

/* The bridge's part in a trip. */
struct passage {
    struct bridge *bridge;
    struct trip *trip;
    struct event *retry;
    int fruitless;
    bool opens_news;
};

/* JSON may have line breaks between its tokens, and nowhere else. */
static void write_line(struct bridge *bridge, struct json text)
{
    CLEANUP(buffer_release) struct buffer line = {0};

    buffer_add(&line, text.start, text.length);
    for (size_t i = 0; i < line.length; i++) {
        if (line.data[i] == '\r' || line.data[i] == '\n')
            line.data[i] = ' ';
    }
    buffer_add_text(&line, "\n");
    writer_write(&bridge->output, line.data, line.length);
}

static void on_stray(struct liaison *liaison, const char *bytes, size_t length)
{
    write_line(liaison->owner, lenient_trim(bytes, length));
}

static void lift_barrier(struct passage *passage)
{
    if (passage->bridge->barrier != passage)
        return;
    passage->bridge->barrier = NULL;
    evtimer_del(passage->bridge->order_timer);
}

static void on_head(struct trip *trip, const struct leg *leg)
{
    struct passage *passage = trip->owner;

    if (!trip->initializes)
        lift_barrier(passage);
    if (leg_is_stream(leg))
        passage->fruitless = 0;
}

static void on_deliver(struct trip *trip, const struct leg *leg, const char *bytes, size_t length)
{
    struct passage *passage = trip->owner;
    struct json text = bytes ? lenient_trim(bytes, length) : (struct json){0};

    if (leg && !leg_holds_message(leg, text))
        return;
    write_line(passage->bridge, text);
    if (trip->replied)
        lift_barrier(passage);
}

static bool is_full(struct trip *trip)
{
    struct bridge *bridge = ((struct passage *)trip->owner)->bridge;

    bridge->stalled |= !writer_is_idle(&bridge->output);
    return !writer_is_idle(&bridge->output);
}

static void on_taken(struct trip *trip)
{
    ((struct passage *)trip->owner)->bridge->with_gate = false;
}

static void on_ended(struct trip *trip);

static void on_retry(evutil_socket_t fd, short what, void *context)
{
    struct passage *passage = context;

    (void)fd, (void)what;
    if (passage == passage->bridge->news || trip_awaits_reply(passage->trip))
        trip_fetch(passage->trip, "GET");
    else
        on_ended(passage->trip);
}

static struct passage *passage_new(struct bridge *bridge)
{
    static const struct trip_handlers handlers = {on_head, on_deliver, is_full, on_taken, on_ended, NULL};
    struct passage *passage = memory_new(1, sizeof(*passage));

    *passage = (struct passage){.bridge = bridge, .trip = trip_new(&bridge->liaison, &handlers, passage)};
    passage->retry = evtimer_new(bridge->session->base, on_retry, passage);
    bridge->trip_count++;
    return passage;
}

/* Returns whether the stream will be asked for again. */
static bool retry_later(struct passage *passage)
{
    struct trip *trip = passage->trip;
    int64_t delay = trip->retry ?: USUAL_RETRY;
    bool is_news = passage == passage->bridge->news;
    bool hopeful = trip->failure || trip->status / 100 == 5 || !passage->fruitless;

    if (trip->liaison->state != LIAISON_OPEN || !hopeful ||
        (!is_news && (!trip_awaits_reply(trip) || passage->fruitless >= MAX_FRUITLESS)))
        return false;
    for (int i = 0; i < passage->fruitless && delay < SLOWEST_RETRY; i++)
        delay *= 2;
    passage->fruitless++;
    evtimer_add(passage->retry, CLOCK_DELAY(delay));
    return true;
}

static void on_ended(struct trip *trip)
{
    struct passage *passage = trip->owner;
    struct bridge *bridge = passage->bridge;
    bool is_open = trip->liaison->state == LIAISON_OPEN;

    lift_barrier(passage);
    if (retry_later(passage))
        return;
    trip_fail(trip, trip->failure ?: "the upstream did not resume the stream that was to bring the reply");
    if (passage == bridge->news)
        bridge->news = NULL;
    else if (is_open && !trip->id.length && trip->failure)
        log_notice("a message was lost: %s", trip->failure);
    else if (is_open && !trip->id.length && trip->status / 100 > 2)
        log_notice("the upstream refused a message with HTTP %d", trip->status);
    if (is_open && passage->opens_news && !bridge->news && trip->status / 100 == 2) {
        bridge->news = passage_new(bridge);
        bridge->news->fruitless = 1;
        trip_fetch(bridge->news->trip, "GET");
    }
    trip_detach(trip);
    event_free(passage->retry);
    bridge->trip_count--;
    free(passage);
}

/* A modern server hears of a cancellation by losing the request's connection. */
static bool cancel_modern(struct bridge *bridge, struct json text)
{
    struct gate *gate = &bridge->liaison.gate;

    if (!bridge->modern || !lenient_string_is(lenient_member(text, "method"), "notifications/cancelled"))
        return false;
    request_cancel(request_find(gate, NULL, lenient_member(lenient_member(text, "params"), "requestId")));
    return true;
}

static void take_line(struct bridge *bridge, const struct frame *frame)
{
    struct json text = lenient_trim(frame->bytes, frame->length);

    if (!text.length || cancel_modern(bridge, text))
        return;

    struct passage *passage = passage_new(bridge);

    bridge->with_gate = true;
    trip_post(passage->trip, frame->bytes, frame->length);
    if (passage->trip->id.length)
        bridge->modern = labels_is_modern(text);
    else
        passage->opens_news = lenient_string_is(lenient_member(text, "method"), "notifications/initialized");
    if (passage->trip->initializes || passage->opens_news) {
        bridge->barrier = passage;
        evtimer_add(bridge->order_timer, CLOCK_DELAY(ORDER_TIMEOUT_MS));
    }
}

static void take_frame(struct bridge *bridge, const struct frame *frame)
{
    if (!frame->oversized) {
        take_line(bridge, frame);
        return;
    }
    partial_message_add(&bridge->partial, frame->bytes, frame->length);
    if (frame->last) {
        gate_refuse_oversized(&bridge->liaison.own->route, &bridge->partial);
        partial_message_release(&bridge->partial);
    }
}

static bool client_must_wait(const struct bridge *bridge)
{
    return bridge->with_gate || bridge->barrier || bridge->trip_count >= MAX_TRIPS ||
           (bridge->output.queue.length > MAX_BACKLOG && !bridge->stalled);
}

static void on_order_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    ((struct bridge *)context)->barrier = NULL;
}

static void on_exit_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    session_close(((struct bridge *)context)->session);
}

static void on_closed(struct liaison *liaison)
{
    ((struct bridge *)liaison->owner)->closed = true;
}

static bool take_leave(void *context)
{
    return ((struct bridge *)context)->closed;
}

static void wake_trips(struct bridge *bridge)
{
    struct trip *trip;

    bridge->stalled = false;
    LIST_FOREACH(trip, &bridge->liaison.trips, entry)
        trip_wake(trip);
}

static void pump(struct bridge *bridge)
{
    struct session *session = bridge->session;
    struct frame frame;

    client_check_death(&bridge->client_process, session, &bridge->input, &bridge->output);
    if (bridge->stalled && writer_is_idle(&bridge->output))
        wake_trips(bridge);
    while (!session->leaving && !client_must_wait(bridge) && line_reader_next(&bridge->input, &frame))
        take_frame(bridge, &frame);

    bool done = !bridge->with_gate && line_reader_is_done(&bridge->input);
    bool idle = bridge->trip_count == (bridge->news != NULL);

    if (done)
        turnstile_turn_away(&session->calls.turnstile, NULL, false);
    if (done && !evtimer_pending(bridge->exit_timer, NULL))
        evtimer_add(bridge->exit_timer, CLOCK_DELAY(LEAVING_TIMEOUT_MS));
    if (bridge->liaison.expired && idle && !session->leaving)
        session_fail(session, "the upstream has ended the session; start again for a new one");
    if (session->leaving || (done && idle) || bridge->output.fd < 0) {
        session_close(session);
        liaison_close(&bridge->liaison, "the session ended before the upstream replied", on_closed);
    }
}

void bridge_run(struct session *session, const struct destination *destination)
{
    struct bridge bridge = {.session = session, .output.fd = -1};
    int r = writer_init(&bridge.output, session->base, STDOUT_FILENO);

    if (r < 0)
        session_fail(session, "cannot write to stdout: %s", strerror(-r));
    if (r < 0 || !session_start_remote(session)) {
        writer_close(&bridge.output);
        return;
    }

    struct pool *pool = pool_new(session->base, destination);

    liaison_init(&bridge.liaison, &session->calls.own, pool, &bridge);
    bridge.liaison.stray = on_stray;
    bridge.order_timer = evtimer_new(session->base, on_order_timer, &bridge);
    bridge.exit_timer = evtimer_new(session->base, on_exit_timer, &bridge);
    line_reader_init(&bridge.input, session->base, STDIN_FILENO);
    client_watch(&bridge.client_process, session);
    session->take_leave = take_leave;
    session->leave_context = &bridge;
    for (pump(&bridge); !bridge.closed; pump(&bridge))
        session_step(session);
    session->take_leave = NULL;
    event_free(bridge.order_timer);
    event_free(bridge.exit_timer);
    line_reader_release(&bridge.input);
    session_finish(session);
    while (!writer_is_idle(&bridge.output) && !session->signal_number && !bridge.client_process.has_died)
        session_step(session);
    client_release(&bridge.client_process);
    partial_message_release(&bridge.partial);
    writer_close(&bridge.output);
    pool_free(pool);
}
