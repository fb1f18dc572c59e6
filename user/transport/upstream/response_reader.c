#include "transport/upstream/response_reader.h"

#include <string.h>
#include <sys/param.h>

#include "base/io/framer.h"
#include "base/text.h"
#include "mcp/json_lenient.h"
#include "mcp/reply.h"

enum {
    MAX_EXCERPT_BYTES = 200,
};

struct response_reader *response_reader_start(struct http_client *client,
                                              const struct http_transfer_request *request,
                                              void (*changed)(void *owner), void *owner)
{
    struct response_reader *reader = memory_new(1, sizeof(*reader));
    struct http_transfer *transfer = http_transfer_start(client, request, changed, owner);

    *reader = (struct response_reader){
        .transfer = transfer,
        .response = http_transfer_response(transfer),
        .upstream_name = http_client_destination(client)->name,
        .sse.limit = FRAMER_MAX_LINE,
    };
    return reader;
}

void response_reader_free(struct response_reader *reader)
{
    if (!reader)
        return;
    http_transfer_free(reader->transfer);
    sse_release(&reader->sse);
    buffer_release(&reader->body);
    buffer_release(&reader->own_id);
    free(reader->failure);
    free(reader);
}

bool response_reader_is_stream(const struct response_reader *reader)
{
    return reader->response->status / 100 == 2 &&
           strcasestr(evhttp_find_header(&reader->response->headers, "Content-Type") ?: "",
                      "text/event-stream");
}

static bool fail(struct response_reader *reader, const char *cause)
{
    reader->failure = memory_format("the upstream %s %s", reader->upstream_name, cause);
    reader->finished = true;
    return false;
}

static bool fail_oversized(struct response_reader *reader)
{
    CLEANUP(freep) char *cause = memory_format("sent a message of more than %d MiB", FRAMER_MAX_LINE >> 20);

    return fail(reader, cause);
}

static bool next_event(struct response_reader *reader)
{
    struct evbuffer *input = reader->response->body;

    for (sse_feed(&reader->sse, "", 0); reader->sse.state == SSE_PARTIAL && evbuffer_get_length(input);) {
        size_t length = evbuffer_get_contiguous_space(input) ?: evbuffer_get_length(input);

        evbuffer_drain(input,
                       sse_feed(&reader->sse, (char *)evbuffer_pullup(input, (ssize_t)length), length));
    }
    if (reader->sse.state == SSE_OVERSIZED)
        return fail_oversized(reader);
    /* This event names a URL at which the client would reach the server without passing the gate. */
    if (reader->sse.state == SSE_EVENT && text_equal(buffer_text(&reader->sse.event.type), "endpoint"))
        return fail(reader, "speaks the deprecated HTTP+SSE transport; name its Streamable HTTP endpoint");
    return reader->sse.state == SSE_EVENT;
}

static bool next_body(struct response_reader *reader)
{
    size_t length = evbuffer_get_length(reader->response->body);

    if (reader->body.length + length > FRAMER_MAX_LINE)
        return fail_oversized(reader);
    evbuffer_remove(reader->response->body, buffer_reserve(&reader->body, length), length);
    buffer_resize(&reader->body, reader->body.length + length);
    reader->finished = reader->response->ended && !reader->response->failure;
    return reader->finished;
}

bool response_reader_next(struct response_reader *reader)
{
    const struct http_response *response = reader->response;

    if (reader->finished)
        return false;
    /* The gate could not read a compressed body, so it must not pass one on. */
    if (strcasecmp(evhttp_find_header(&response->headers, "Content-Encoding") ?: "identity", "identity") != 0)
        return fail(reader, "compressed its answer, though it was asked not to");

    bool found =
        response->status && (response_reader_is_stream(reader) ? next_event(reader) : next_body(reader));

    if (!found && !reader->finished && response->ended) {
        reader->finished = true;
        reader->failure = response->failure ? memory_copy(response->failure) : NULL;
    }
    http_transfer_resume(reader->transfer);
    return found;
}

const struct buffer *response_reader_piece(const struct response_reader *reader)
{
    return response_reader_is_stream(reader) ? &reader->sse.event.data : &reader->body;
}

bool response_reader_holds_message(const struct response_reader *reader, struct json text)
{
    struct reply reply;

    if (!text.length || !reply_is_rpc(text))
        return false;
    if (response_reader_is_stream(reader))
        return sse_is_message(&reader->sse.event);
    return reader->response->status / 100 == 2 ||
           (reply_read(text, &reply) && reply.id.length && !lenient_opens(reply.id, 'n'));
}

char *response_reader_explain(const struct response_reader *reader)
{
    const struct http_response *response = reader->response;
    const char *location = evhttp_find_header(&response->headers, "Location");
    struct buffer text = {0};

    if (reader->failure)
        return memory_copy(reader->failure);
    if (response_reader_is_stream(reader))
        return memory_format("the upstream %s ended its stream with no reply", reader->upstream_name);
    buffer_add_format(&text, "the upstream %s answered with HTTP %d", reader->upstream_name,
                      response->status);
    if (response->status == 401)
        buffer_add_text(&text, " (its credentials go in --upstream-headers FILE)");
    if (response->not_followed && location) {
        buffer_add_format(&text, ", and %s; it points to ", response->not_followed);
        text_add_printable(&text, location, MIN(strcspn(location, "?"), MAX_EXCERPT_BYTES));
    } else if (reader->body.length) {
        buffer_add_text(&text, ": ");
        text_add_printable(&text, reader->body.data, MIN(reader->body.length, MAX_EXCERPT_BYTES));
    }
    return buffer_take(&text);
}
