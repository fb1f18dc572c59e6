#include "transport/upstream/response_reader.h"

#include <event2/http.h>
#include <string.h>
#include <sys/param.h>

#include "base/io/framer.h"
#include "base/text.h"
#include "mcp/json_lenient.h"
#include "mcp/reply.h"

enum {
    LONGEST_EXCERPT = 200,
};

struct reader *response_reader_new(struct fetch *fetch)
{
    struct reader *reader = memory_new(1, sizeof(*reader));

    *reader = (struct reader){.fetch = fetch, .sse.limit = FRAMER_MAX_LINE};
    return reader;
}

void response_reader_free(struct reader *reader)
{
    fetch_free(reader->fetch);
    sse_release(&reader->sse);
    buffer_release(&reader->body);
    buffer_release(&reader->own_id);
    free(reader->failure);
    free(reader);
}

static const char *response_reader_name(const struct reader *reader)
{
    return pool_destination(reader->fetch->pool)->name;
}

bool response_reader_is_stream(const struct reader *reader)
{
    return reader->fetch->status / 100 == 2 &&
           strcasestr(evhttp_find_header(&reader->fetch->headers, "Content-Type") ?: "", "text/event-stream");
}

static bool fail(struct reader *reader, const char *cause)
{
    reader->failure = memory_format("the upstream %s %s", response_reader_name(reader), cause);
    reader->finished = true;
    return false;
}

static bool fail_oversized(struct reader *reader)
{
    CLEANUP(freep) char *cause = memory_format("sent a message of more than %d MiB", FRAMER_MAX_LINE >> 20);

    return fail(reader, cause);
}

static bool next_event(struct reader *reader)
{
    struct evbuffer *input = reader->fetch->body;

    for (sse_feed(&reader->sse, "", 0); reader->sse.state == SSE_PARTIAL && evbuffer_get_length(input);) {
        size_t length = evbuffer_get_contiguous_space(input) ?: evbuffer_get_length(input);

        evbuffer_drain(input,
                       sse_feed(&reader->sse, (char *)evbuffer_pullup(input, (ssize_t)length), length));
    }
    if (reader->sse.state == SSE_OVERSIZED)
        return fail_oversized(reader);
    /* It names a URL at which the client would reach the server past the gate. */
    if (reader->sse.state == SSE_EVENT && text_equal(buffer_text(&reader->sse.event.type), "endpoint"))
        return fail(reader, "speaks the deprecated HTTP+SSE transport; name its Streamable HTTP endpoint");
    return reader->sse.state == SSE_EVENT;
}

static bool next_body(struct reader *reader)
{
    size_t length = evbuffer_get_length(reader->fetch->body);

    if (reader->body.length + length > FRAMER_MAX_LINE)
        return fail_oversized(reader);
    evbuffer_remove(reader->fetch->body, buffer_reserve(&reader->body, length), length);
    buffer_resize(&reader->body, reader->body.length + length);
    reader->finished = reader->fetch->ended && !reader->fetch->failure;
    return reader->finished;
}

bool response_reader_next(struct reader *reader)
{
    struct fetch *fetch = reader->fetch;

    if (reader->finished)
        return false;
    /* The gate cannot read what it would pass on. */
    if (strcasecmp(evhttp_find_header(&fetch->headers, "Content-Encoding") ?: "identity", "identity") != 0)
        return fail(reader, "compressed its answer, though it was asked not to");

    bool found =
        fetch->status && (response_reader_is_stream(reader) ? next_event(reader) : next_body(reader));

    if (!found && !reader->finished && fetch->ended) {
        reader->finished = true;
        reader->failure = fetch->failure ? memory_copy(fetch->failure) : NULL;
    }
    fetch_read_on(fetch);
    return found;
}

bool response_reader_holds_message(const struct reader *reader, struct json text)
{
    struct reply reply;

    if (!text.length || !reply_is_rpc(text))
        return false;
    if (response_reader_is_stream(reader))
        return sse_is_message(&reader->sse.event);
    return reader->fetch->status / 100 == 2 ||
           (reply_read(text, &reply) && reply.id.length && !lenient_opens(reply.id, 'n'));
}

char *response_reader_explain(const struct reader *reader)
{
    const struct fetch *fetch = reader->fetch;
    const char *location = evhttp_find_header(&fetch->headers, "Location");
    struct buffer text = {0};

    if (reader->failure)
        return memory_copy(reader->failure);
    if (response_reader_is_stream(reader))
        return memory_format("the upstream %s ended its stream with no reply", response_reader_name(reader));
    buffer_add_format(&text, "the upstream %s answered with HTTP %d", response_reader_name(reader),
                      fetch->status);
    if (fetch->status == HTTP_STATUS_UNAUTHORIZED)
        buffer_add_text(&text, " (its credentials go in --upstream-headers FILE)");
    if (fetch->status / 100 == 3 && location) {
        buffer_add_text(&text, ", and forkfence follows no redirect; it points to ");
        text_add_printable(&text, location, MIN(strcspn(location, "?"), LONGEST_EXCERPT));
    } else if (reader->body.length) {
        buffer_add_text(&text, ": ");
        text_add_printable(&text, reader->body.data, MIN(reader->body.length, LONGEST_EXCERPT));
    }
    return buffer_take(&text);
}
