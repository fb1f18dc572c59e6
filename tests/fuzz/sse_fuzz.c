/* Server-sent events read the same however the stream is cut, and again once the gate has rewritten them. */
#include <sys/param.h>

#include "fuzz.h"
#include "http/sse.h"

/* Gives the events as the gate would write them, and the data of those that are messages. */
static void read_stream(struct json stream, size_t step, struct buffer *written, struct buffer *messages)
{
    CLEANUP(sse_release) struct sse sse = {.limit = 1 << 20};

    for (size_t at = 0; at < stream.length && sse.state != SSE_OVERSIZED;) {
        at += sse_feed(&sse, stream.start + at, MIN(step, stream.length - at));
        if (sse.state != SSE_EVENT)
            continue;

        const struct buffer *data = &sse.event.data;

        sse_add_event(written, &sse.event, sse.event.has_data ? buffer_text(data) : NULL, data->length);
        if (sse_is_message(&sse.event))
            buffer_add_format(messages, "%zu:%s", data->length, buffer_text(data));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct json stream = {(const char *)data, size};
    struct buffer written[3] = {0};
    struct buffer messages[3] = {0};

    read_stream(stream, SIZE_MAX, &written[0], &messages[0]);
    read_stream(stream, size % 7 + 1, &written[1], &messages[1]);
    read_stream((struct json){written[0].data, written[0].length}, SIZE_MAX, &written[2], &messages[2]);
    REQUIRE(fuzz_same(&written[0], &written[1]));
    REQUIRE(fuzz_same(&messages[0], &messages[2]));
    for (size_t i = 0; i < ARRAY_SIZE(written); i++) {
        buffer_release(&written[i]);
        buffer_release(&messages[i]);
    }
    return 0;
}
