/* A line on its way from the server to the client. */
#include "gate/request.h"
#include "mcp/reply.h"

/* A reply in the line to a request in flight. */
struct match {
    struct reply reply;
    struct request *request;
    bool late;
};

struct outbound {
    struct waiter waiter; /* first, so that it converts to the whole */
    struct gate *gate;
    struct route *route;
    const char *bytes;
    size_t length;
    struct json text;
    struct match *matches;
    size_t count;
};

static bool awaits_reply(const struct request *request)
{
    return request && (request->state == REQUEST_FORWARDED || request->state == REQUEST_ABANDONED);
}

static void outbound_match(struct outbound *outbound, struct json text)
{
    struct match match = {0};

    if (!reply_read(text, &match.reply))
        return;
    match.request = request_find(outbound->gate, match.reply.id);
    if (!awaits_reply(match.request))
        return;
    match.late = match.request->state == REQUEST_ABANDONED;
    match.request->state = REQUEST_REPLIED;
    if (match.request->call) {
        reply_read_result(&match.reply);
        call_end(match.request->call, match.reply.error.length && !match.reply.result.length ? "rpc_error"
                                      : reply_failed(&match.reply)                           ? "error"
                                                                                             : "ok");
        request_await(match.request, &outbound->waiter);
    }
    outbound->matches = memory_resize(outbound->matches, outbound->count + 1, sizeof(match));
    outbound->matches[outbound->count++] = match;
}

static bool match_is_spliced(const struct match *match)
{
    const struct call *call = match->request->call;

    return call && (call->text || (call->calls->note_count && reply_has_content(&match->reply)));
}

static void match_add(const struct match *match, struct buffer *out)
{
    CLEANUP(buffer_release) struct buffer blocks = {0};

    if (!match_is_spliced(match)) {
        buffer_add(out, match->reply.text.start, match->reply.text.length);
        return;
    }
    request_add_blocks(match->request, &blocks);
    if (match->request->call->text)
        reply_add_stopped(out, &match->reply, request_id(match->request), &blocks);
    else
        reply_add_noted(out, &match->reply, &blocks);
}

/* Appends the reply after `separator`, unless it is dropped or joins a batch. */
static void match_deliver(const struct match *match, const char *separator, struct buffer *out)
{
    if (match->request->batch) {
        CLEANUP(buffer_release) struct buffer answer = {0};

        match_add(match, &answer);
        batch_add(match->request->batch, answer.data, answer.length);
    } else if (!match->late) {
        buffer_add_text(out, separator);
        match_add(match, out);
    }
}

static void add_edited_array(const struct outbound *outbound, struct buffer *out)
{
    size_t next = 0;

    for (struct json item = {0}; skim_next(outbound->text, &item);) {
        const char *separator = out->length ? "," : "[";

        if (next < outbound->count && outbound->matches[next].reply.text.start == item.start) {
            match_deliver(&outbound->matches[next++], separator, out);
        } else {
            buffer_add_text(out, separator);
            buffer_add(out, item.start, item.length);
        }
    }
    if (out->length)
        buffer_add_text(out, "]");
}

static void send_edited(const struct outbound *outbound)
{
    CLEANUP(buffer_release) struct buffer out = {0};

    if (skim_opens(outbound->text, '['))
        add_edited_array(outbound, &out);
    else
        match_deliver(outbound->matches, "", &out);
    if (!out.length)
        return;
    buffer_add_text(&out, "\n");
    outbound->route->to_client(outbound->route, out.data, out.length, false);
}

static void outbound_resume(struct waiter *waiter)
{
    struct outbound *outbound = (struct outbound *)waiter;
    struct route *route = outbound->route;
    bool edited = false;

    for (size_t i = 0; i < outbound->count; i++) {
        const struct match *match = &outbound->matches[i];

        edited |= match->late || match->request->batch || match_is_spliced(match);
    }
    if (edited)
        send_edited(outbound);
    else
        route->to_client(route, outbound->bytes, outbound->length, false);
    for (size_t i = 0; i < outbound->count; i++)
        request_free(outbound->matches[i].request);
    free(outbound->matches);
    free(outbound);
    route->server_done(route);
}

void gate_from_server(struct gate *gate, struct route *route, const char *bytes, size_t length)
{
    struct outbound *outbound = memory_new(1, sizeof(*outbound));
    struct json text = skim_trim(bytes, length);

    *outbound = (struct outbound){
        .waiter = {.awaited = 1, .resume = outbound_resume},
        .gate = gate,
        .route = route,
        .bytes = bytes,
        .length = length,
        .text = text,
    };
    if (gate->requests.count && skim_opens(text, '[')) {
        for (struct json item = {0}; skim_next(text, &item);)
            outbound_match(outbound, item);
    } else if (gate->requests.count) {
        outbound_match(outbound, text);
    }
    waiter_release(&outbound->waiter);
}

static struct request *find_outlined(const struct gate *gate, const struct outline *outline)
{
    return outline_is_reply(outline) ? request_find(gate, outline_id(outline)) : NULL;
}

bool gate_begin_oversized(struct gate *gate, const struct outline *outline)
{
    struct request *request = find_outlined(gate, outline);

    if (request && request->state == REQUEST_FORWARDED)
        request->state = REQUEST_PASSING;
    return !request || request->state != REQUEST_ABANDONED;
}

void gate_end_oversized(struct gate *gate, const struct outline *outline)
{
    struct request *request = find_outlined(gate, outline);

    if (!request || (request->state != REQUEST_PASSING && !awaits_reply(request)))
        return;
    if (request->call)
        call_end(request->call, !outline->has_error ? "ok" : outline->has_result ? "error" : "rpc_error");
    request_free(request);
}
