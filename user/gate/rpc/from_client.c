/* A message on its way from the client to the server. */
#include "base/io/framer.h"
#include "gate/rpc/queued_request.h"
#include "mcp/message.h"
#include "mcp/own_reply.h"

/* The message, or one member of a batch. */
struct batch_item {
    struct json text;
    struct json cancelled;
    struct request *request;
    bool withheld;
    struct buffer answer; /* the gate's own, if it is withheld and has an id */
};

struct inbound {
    struct waiter waiter; /* first, so that it converts to the whole */
    struct gate *gate;
    struct route *route;
    const char *bytes;
    size_t length;
    bool is_batch;
    struct batch *batch; /* NULL until it is known that the batch cannot be forwarded whole */
    size_t count;
    struct batch_item items[];
};

static void add_refusal(struct buffer *out, const char *bytes, size_t length, int code, const char *cause)
{
    CLEANUP(partial_message_release) struct partial_message partial = {0};

    partial_message_add(&partial, bytes, length);
    own_reply_add_refusal_of(out, &partial, code, cause);
}

static void send_answer(struct route *route, struct buffer *answer)
{
    buffer_add_text(answer, "\n");
    route->to_client(route, answer->data, answer->length, true);
}

/* Any method counts, because a reply names only its id: a ping's reply must not end a call. */
static int check_id(const struct gate *gate, const struct route *route, struct json id, struct error *error)
{
    if (request_find(gate, route, id) || gate->tracker_ops->awaits(gate->tracker, route, id))
        return error_set(error, RPC_INVALID_REQUEST, "a request with this id is in flight; use a new id");
    if (id.length && gate->requests.count >= REQUESTS_MAX)
        return error_set(error, RPC_INVALID_REQUEST,
                         "%d requests are in flight; wait for some or cancel them", REQUESTS_MAX);
    return 0;
}

static struct batch *inbound_batch(struct inbound *inbound)
{
    if (!inbound->batch) {
        inbound->batch = memory_new(1, sizeof(*inbound->batch));
        *inbound->batch = (struct batch){.route = inbound->route, .awaited = 1};
    }
    return inbound->batch;
}

static void inbound_gather(struct inbound *inbound, struct request *request)
{
    if (!request || !request->id.length)
        return;
    request->batch = inbound_batch(inbound);
    request->batch->awaited++;
}

static struct gate_call *item_call(const struct batch_item *item)
{
    return item->request ? item->request->call : NULL;
}

/* What the server gets if the item goes by itself. */
static struct json item_line(const struct inbound *inbound, const struct batch_item *item)
{
    return inbound->is_batch ? item->text : (struct json){inbound->bytes, inbound->length};
}

/* Takes the item out of the message if its call waits. */
static void item_queue_waiting(struct inbound *inbound, struct batch_item *item)
{
    if (!item_call(item) || !gate_call_is_waiting(item_call(item)))
        return;
    if (inbound->is_batch)
        inbound_gather(inbound, item->request);
    item->withheld = true;
    queued_request_begin(TAKE(item->request), item_line(inbound, item));
}

static void item_start_call(struct inbound *inbound, struct batch_item *item, const struct message *message)
{
    request_start_call(item->request, message, item_line(inbound, item).length);
    request_await(item->request, &inbound->waiter);
    item_queue_waiting(inbound, item);
}

static void item_judge(struct inbound *inbound, struct batch_item *item)
{
    struct message message;
    struct error error;
    int code = message_read(item->text, &message, &error);

    if (!code)
        code = check_id(inbound->gate, inbound->route, message.id, &error);
    if (code) {
        item->withheld = true;
        add_refusal(&item->answer, item->text.start, item->text.length, code, error.text);
        return;
    }
    inbound->gate->tracker_ops->see_client(inbound->gate->tracker, item->text);
    item->cancelled = message.cancelled;
    if (!message.id.length && message.kind != MESSAGE_CALL)
        return;
    item->request = request_new(inbound->gate, inbound->route, message.id);
    item->request->in_batch = inbound->is_batch;
    request_set_topic(item->request, &message);
    if (message.kind == MESSAGE_CALL)
        item_start_call(inbound, item, &message);
}

static void item_withhold_denied(struct batch_item *item)
{
    struct gate_call *call = item_call(item);

    if (!call || call->state != CALL_DENIED)
        return;
    item->withheld = true;
    if (item->request->id.length)
        request_add_failure(item->request, &item->answer);
    else
        request_send_failure(item->request);
    request_free(TAKE(item->request));
}

/* What is left of the batch goes as single messages, so that their replies can join the gate's answers in one
 * array however the server would have answered a batch. */
static void take_apart(struct inbound *inbound)
{
    struct batch *batch = inbound_batch(inbound);

    told_list_move(&inbound->gate->told, &batch->told);
    for (struct batch_item *item = inbound->items; item < inbound->items + inbound->count; item++) {
        CLEANUP(buffer_release) struct buffer line = {0};

        if (item->answer.length)
            batch_add(batch, item->answer.data, item->answer.length);
        if (item->withheld)
            continue;
        inbound_gather(inbound, item->request);
        buffer_add(&line, item->text.start, item->text.length);
        buffer_add_text(&line, "\n");
        inbound->route->to_server(inbound->route, line.data, line.length, item_call(item));
    }
    batch_release(batch);
}

static void inbound_resume(struct waiter *waiter)
{
    struct inbound *inbound = (struct inbound *)waiter;
    struct route *route = inbound->route;
    struct batch_item *end = inbound->items + inbound->count;
    bool whole = true;
    bool has_call = false;

    for (struct batch_item *item = inbound->items; item < end; item++) {
        item_queue_waiting(inbound, item);
        item_withhold_denied(item);
        whole &= !item->withheld;
        has_call |= item_call(item) != NULL;
    }
    if (whole)
        route->to_server(route, inbound->bytes, inbound->length, has_call);
    else if (inbound->is_batch)
        take_apart(inbound);
    else if (inbound->items[0].answer.length)
        send_answer(route, &inbound->items[0].answer);
    route_report_told(route, &inbound->gate->told);

    for (struct batch_item *item = inbound->items; item < end; item++) {
        if (item->request)
            request_mark_forwarded(item->request);
    }
    /* Last, because a cancellation may free a request of its own batch. */
    for (struct batch_item *item = inbound->items; item < end; item++) {
        if (item->cancelled.length)
            request_cancel(request_find(inbound->gate, route, item->cancelled));
        buffer_release(&item->answer);
    }
    free(inbound);
    route->client_done(route);
}

void gate_from_client(struct gate *gate, struct route *route, const char *bytes, size_t length)
{
    struct error error;
    struct json value;
    size_t count;
    int code = message_scan(bytes, length, &value, &count, &error);

    call_queue_note_activity(&gate->calls->queue);
    if (code && message_is_length_header(bytes, length)) {
        error_set(&error, code, "the client " MESSAGE_FRAMING_CAUSE);
        /* Such a client cannot read the refusal. */
        if (!gate->told_of_client_framing)
            log_notice("%s", error.text);
        gate->told_of_client_framing = true;
    }
    if (code) {
        CLEANUP(buffer_release) struct buffer answer = {0};

        add_refusal(&answer, bytes, length, code, error.text);
        send_answer(route, &answer);
        route->client_done(route);
        return;
    }

    struct inbound *inbound = memory_new(1, sizeof(*inbound) + count * sizeof(*inbound->items));
    struct json member = {0};

    *inbound = (struct inbound){
        .waiter = {.awaited = 1, .resume = inbound_resume},
        .gate = gate,
        .route = route,
        .bytes = bytes,
        .length = length,
        .is_batch = json_type(value) == JSON_ARRAY,
        .count = count,
    };
    for (size_t i = 0; i < count; i++) {
        inbound->items[i].text = inbound->is_batch && json_next_item(value, &member) ? member : value;
        item_judge(inbound, &inbound->items[i]);
    }
    waiter_release(&inbound->waiter);
}

void gate_refuse_oversized(struct route *route, const struct partial_message *partial)
{
    CLEANUP(freep) char *cause = memory_format("it is longer than %d MiB", FRAMER_MAX_LINE >> 20);
    CLEANUP(buffer_release) struct buffer answer = {0};

    own_reply_add_refusal_of(&answer, partial, RPC_INVALID_REQUEST, cause);
    send_answer(route, &answer);
}
