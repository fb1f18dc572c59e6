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

struct leg *leg_new(struct fetch *fetch)
{
    struct leg *leg = memory_new(1, sizeof(*leg));

    *leg = (struct leg){.fetch = fetch, .sse.limit = FRAMER_MAX_LINE};
    return leg;
}

void leg_free(struct leg *leg)
{
    fetch_free(leg->fetch);
    sse_release(&leg->sse);
    buffer_release(&leg->body);
    buffer_release(&leg->own_id);
    free(leg->failure);
    free(leg);
}

static const char *leg_name(const struct leg *leg)
{
    return pool_destination(leg->fetch->pool)->name;
}

bool leg_is_stream(const struct leg *leg)
{
    return leg->fetch->status / 100 == 2 &&
           strcasestr(evhttp_find_header(&leg->fetch->headers, "Content-Type") ?: "", "text/event-stream");
}

static bool fail(struct leg *leg, const char *cause)
{
    leg->failure = memory_format("the upstream %s %s", leg_name(leg), cause);
    leg->finished = true;
    return false;
}

static bool fail_oversized(struct leg *leg)
{
    CLEANUP(freep) char *cause = memory_format("sent a message of more than %d MiB", FRAMER_MAX_LINE >> 20);

    return fail(leg, cause);
}

static bool next_event(struct leg *leg)
{
    struct evbuffer *input = leg->fetch->body;

    for (sse_feed(&leg->sse, "", 0); leg->sse.state == SSE_PARTIAL && evbuffer_get_length(input);) {
        size_t length = evbuffer_get_contiguous_space(input) ?: evbuffer_get_length(input);

        evbuffer_drain(input, sse_feed(&leg->sse, (char *)evbuffer_pullup(input, (ssize_t)length), length));
    }
    if (leg->sse.state == SSE_OVERSIZED)
        return fail_oversized(leg);
    /* It names a URL at which the client would reach the server past the gate. */
    if (leg->sse.state == SSE_EVENT && text_equal(buffer_text(&leg->sse.event.type), "endpoint"))
        return fail(leg, "speaks the deprecated HTTP+SSE transport; name its Streamable HTTP endpoint");
    return leg->sse.state == SSE_EVENT;
}

static bool next_body(struct leg *leg)
{
    size_t length = evbuffer_get_length(leg->fetch->body);

    if (leg->body.length + length > FRAMER_MAX_LINE)
        return fail_oversized(leg);
    evbuffer_remove(leg->fetch->body, buffer_reserve(&leg->body, length), length);
    buffer_resize(&leg->body, leg->body.length + length);
    leg->finished = leg->fetch->ended && !leg->fetch->failure;
    return leg->finished;
}

bool leg_next(struct leg *leg)
{
    struct fetch *fetch = leg->fetch;

    if (leg->finished)
        return false;
    /* The gate cannot read what it would pass on. */
    if (strcasecmp(evhttp_find_header(&fetch->headers, "Content-Encoding") ?: "identity", "identity") != 0)
        return fail(leg, "compressed its answer, though it was asked not to");

    bool found = fetch->status && (leg_is_stream(leg) ? next_event(leg) : next_body(leg));

    if (!found && !leg->finished && fetch->ended) {
        leg->finished = true;
        leg->failure = fetch->failure ? memory_copy(fetch->failure) : NULL;
    }
    fetch_read_on(fetch);
    return found;
}

bool leg_holds_message(const struct leg *leg, struct json text)
{
    struct reply reply;

    if (!text.length || !reply_is_rpc(text))
        return false;
    if (leg_is_stream(leg))
        return sse_is_message(&leg->sse.event);
    return leg->fetch->status / 100 == 2 ||
           (reply_read(text, &reply) && reply.id.length && !lenient_opens(reply.id, 'n'));
}

char *leg_explain(const struct leg *leg)
{
    const struct fetch *fetch = leg->fetch;
    const char *location = evhttp_find_header(&fetch->headers, "Location");
    struct buffer text = {0};

    if (leg->failure)
        return memory_copy(leg->failure);
    if (leg_is_stream(leg))
        return memory_format("the upstream %s ended its stream with no reply", leg_name(leg));
    buffer_add_format(&text, "the upstream %s answered with HTTP %d", leg_name(leg), fetch->status);
    if (fetch->status == HTTP_STATUS_UNAUTHORIZED)
        buffer_add_text(&text, " (its credentials go in --upstream-headers FILE)");
    if (fetch->status / 100 == 3 && location) {
        buffer_add_text(&text, ", and forkfence follows no redirect; it points to ");
        text_add_printable(&text, location, MIN(strcspn(location, "?"), LONGEST_EXCERPT));
    } else if (leg->body.length) {
        buffer_add_text(&text, ": ");
        text_add_printable(&text, leg->body.data, MIN(leg->body.length, LONGEST_EXCERPT));
    }
    return buffer_take(&text);
}
