/* The tap's reassembly. Byte 0xff ends a piece, and a piece's first byte picks its stream and direction. */
#include "fuzz.h"
#include "mcp/match_args.h"
#include "mcp/message.h"
#include "mcp/reply.h"
#include "transport/tap/streams.h"

static void on_message(void *context, struct direction direction, bool http, struct json value)
{
    CLEANUP(match_args_release) struct match_args words = {0};
    struct message message;
    struct reply reply;
    struct error error;

    (void)context, (void)http;
    if (!direction.written && message_read(value, &message, &error) == 0)
        match_args_read(message.arguments, &words);
    if (direction.written && reply_read(value, &reply))
        reply_read_result(&reply);
}

static void on_finished(void *context, uint64_t stream, int status)
{
    (void)context;
    REQUIRE(stream <= 1 && status >= 0);
}

static void on_gap(void *context)
{
    (void)context;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct streams_handlers handlers = {on_message, on_finished, on_gap};
    CLEANUP(streams_reset) struct streams streams = {.handlers = &handlers};

    for (struct json rest = {(const char *)data, size}; rest.length;) {
        size_t length;
        CLEANUP(freep) char *piece = fuzz_cut(&rest, (char)0xff, &length);

        if (length)
            streams_feed(&streams, (struct direction){piece[0] >> 1 & 1, piece[0] & 1}, piece + 1,
                         length - 1);
    }
    for (uint64_t direction = 0; direction < 4; direction++)
        streams_feed(&streams, (struct direction){direction >> 1, direction & 1}, NULL, 0);
    REQUIRE(streams.held == 0);
    return 0;
}
