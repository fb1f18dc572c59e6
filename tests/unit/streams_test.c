#include "unit.h"

#include <sys/param.h>

#include "transport/tap/streams.h"

#define REQUEST "POST /mcp HTTP/1.1\r\nContent-Length: 7\r\n\r\n{\"a\":1}"

static const struct direction input = {1, false};
static const struct direction output = {1, true};

static void on_message(void *context, struct direction direction, bool http, struct json value)
{
    (void)direction;
    buffer_add_format(context, "%s%.*s ", http ? "http" : "", (int)MIN(value.length, 20), value.start);
}

static void on_finished(void *context, uint64_t stream, int status)
{
    (void)stream;
    buffer_add_format(context, "%d ", status);
}

static void on_gap(void *context)
{
    buffer_add_text(context, "gap ");
}

static const struct streams_handlers handlers = {on_message, on_finished, on_gap};

#define STREAMS(streams, seen) \
    CLEANUP(buffer_release) struct buffer seen = {0}; \
    CLEANUP(streams_reset) struct streams streams = {.handlers = &handlers, .context = &(seen)}

static void server_stdin(struct streams *streams, struct direction direction, const char *text)
{
    streams_feed(streams, direction, text, strlen(text));
}

/* The first `whole` bytes come in one piece. */
static void check_pieces(struct direction direction, const char *text, size_t whole, const char *expected)
{
    for (size_t step = 1, length = strlen(text); step <= length; step++) {
        STREAMS(streams, seen);

        streams_feed(&streams, direction, text, whole);
        for (size_t at = whole; at < length; at += step)
            streams_feed(&streams, direction, text + at, MIN(step, length - at));
        assert_string_equal(buffer_text(&seen), expected);
        assert_int_equal(streams.held, 0);
    }
}

static void server_stdin_unfinished(struct streams *streams, struct direction direction, size_t length)
{
    CLEANUP(freep) char *text = memory_new(length, 1);

    memset(text, '[', length);
    streams_feed(streams, direction, text, length);
}

TEST(messages_are_the_same_however_they_arrive)
{
    check_pieces(input, "{\"a\":1}\n[{\"b\":2},{}]\r\n", 1, "{\"a\":1} {\"b\":2} {} ");
    check_pieces(input, REQUEST, strlen("POST "), "http{\"a\":1} ");
    check_pieces(output,
                 "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
                 "5\r\ndata:\r\na\r\n {\"a\":1}\n\n\r\n0\r\n\r\n",
                 strlen("HTTP/1."), "http{\"a\":1} 200 ");
}

TEST(a_stream_can_be_joined_at_any_byte)
{
    static const char line[] = "{\"a\":{\"b\":[1, \"d\"]}}\n";

    for (size_t at = 1; at < strlen(line); at++) {
        STREAMS(streams, seen);

        server_stdin(&streams, input, &line[at]);
        server_stdin(&streams, input, "{}\n");
        assert_string_equal(buffer_text(&seen), "{} ");
    }
    for (size_t at = 1; at < strlen(REQUEST); at++) {
        STREAMS(streams, seen);

        server_stdin(&streams, input, &REQUEST[at]);
        server_stdin(&streams, input, REQUEST);
        assert_string_equal(buffer_text(&seen), "http{\"a\":1} ");
    }
}

TEST(a_message_that_is_too_long_is_a_gap)
{
    STREAMS(streams, seen);

    server_stdin_unfinished(&streams, input, STREAMS_MAX_MESSAGE + 1);
    server_stdin(&streams, input, "\n{}\n");
    assert_string_equal(buffer_text(&seen), "gap {} ");
}

TEST(abandoned_streams_do_not_blind_it)
{
    STREAMS(streams, seen);

    for (uint64_t stream = 0; stream < STREAMS_MAX_HELD / STREAMS_MAX_MESSAGE; stream++)
        server_stdin_unfinished(&streams, (struct direction){2 + stream, true}, STREAMS_MAX_MESSAGE);
    server_stdin(&streams, input, "{}\n");
    assert_string_equal(buffer_text(&seen), "gap {} ");
    assert_int_equal(streams.held, 0);
    for (uint64_t stream = 0; stream <= STREAMS_MAX_FLOWS; stream++)
        server_stdin(&streams, (struct direction){2 + stream, true}, "{");
    assert_int_equal(streams.held, 1);
}

TEST(any_order_of_fragments_leaves_nothing_behind)
{
    static const char *const fragments[] = {
        "POST ",
        REQUEST,
        "HTTP/1.",
        "HTTP/1.1 200 OK\r\n",
        "HTTP/1.1 101 Go\r\nUpgrade: x\r\n",
        "\r\n",
        "\n",
        "",
        "Connection: upgrade\r\n",
        "Transfer-Encoding: chunked\r\n",
        "Content-Length: 99999999999999999999\r\n",
        "ffffffffffffffff\r\n",
        "3\r\n",
        "0\r\n",
        "data:",
        "{",
        "}",
        "[",
        "[1,[],{}]",
        "\"\\",
        "\x16\x03\x01\xff..",
    };
    STREAMS(streams, seen);
    uint64_t random = 1;

    for (int round = 0; round < 200000; round++) {
        random = random * 6364136223846793005U + 1;
        server_stdin(&streams, random >> 63 ? input : output,
                     fragments[(random >> 32) % ARRAY_SIZE(fragments)]);
    }
    server_stdin(&streams, input, "");
    assert_true(streams.saw_tls);
    assert_int_equal(streams.held + streams.flows.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_are_the_same_however_they_arrive),
        cmocka_unit_test(a_stream_can_be_joined_at_any_byte),
        cmocka_unit_test(a_message_that_is_too_long_is_a_gap),
        cmocka_unit_test(abandoned_streams_do_not_blind_it),
        cmocka_unit_test(any_order_of_fragments_leaves_nothing_behind),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
