#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>
#include <sys/param.h>

#include "base/buffer.h"
#include "http/parser.h"

/* Writes down what the parser reports, in a form that does not depend on how the input was cut. */
struct trace {
    struct http1_parser *parser;
    struct buffer text;
    int last_part;
    enum http1_action at_ends;
};

static enum http1_action on_begin(void *context)
{
    struct trace *trace = context;

    trace->last_part = -1;
    buffer_add_text(&trace->text, "<");
    return HTTP1_CONTINUE;
}

static enum http1_action on_head_part(void *context, enum http1_part part, const char *bytes, size_t length)
{
    static const char *const marks[] = {
        [HTTP1_URL] = "", [HTTP1_HEADER_NAME] = " ", [HTTP1_HEADER_VALUE] = "="};
    struct trace *trace = context;

    if (memchr(bytes, '!', length))
        return HTTP1_REJECT;
    buffer_add_text(&trace->text, (int)part == trace->last_part ? "" : marks[part]);
    buffer_add(&trace->text, bytes, length);
    trace->last_part = (int)part;
    return HTTP1_CONTINUE;
}

static enum http1_action on_head_end(void *context)
{
    struct trace *trace = context;
    struct http1_head head = http1_parser_head(trace->parser);

    buffer_add_format(&trace->text, "[%s %d %s %s %d]", head.method ?: "-", head.status,
                      head.is_http_1_1 ? "1.1" : "1.0", head.keep_alive ? "keep" : "close",
                      (int)head.content_length);
    return trace->at_ends;
}

static enum http1_action on_body(void *context, const char *bytes, size_t length)
{
    buffer_add(&((struct trace *)context)->text, bytes, length);
    return HTTP1_CONTINUE;
}

static enum http1_action on_end(void *context)
{
    struct trace *trace = context;

    buffer_add_text(&trace->text, ">");
    return trace->at_ends;
}

static const struct http1_handlers handlers = {on_begin, on_head_part, on_head_end, on_body, on_end};

/* Feeds `input` in pieces of every size, both with and without a pause at the end of each head and message.
 */
static void check_trace(enum http1_kind kind, const char *input, const char *expected)
{
    size_t length = strlen(input);

    for (size_t run = 0; run < 2 * length; run++) {
        struct trace trace = {.at_ends = run % 2 ? HTTP1_PAUSE : HTTP1_CONTINUE};

        trace.parser = http1_parser_new(kind, &handlers, &trace);
        for (size_t at = 0; at < length;) {
            at += http1_parser_feed(trace.parser, input + at, MIN(run / 2 + 1, length - at));
            assert_null(http1_parser_error(trace.parser));
        }
        assert_string_equal(buffer_text(&trace.text), expected);
        buffer_release(&trace.text);
        http1_parser_free(trace.parser);
    }
}

static void requests_follow_each_other(void **state)
{
    (void)state;
    check_trace(HTTP1_REQUESTS, "POST /a?b HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}GET / HTTP/1.0\r\n\r\n",
                "</a?b Content-Length=2[POST 0 1.1 keep 2]{}></[GET 0 1.0 close 0]>");
}

static void a_chunked_response_loses_its_framing(void **state)
{
    (void)state;
    check_trace(
        HTTP1_RESPONSES,
        "HTTP/1.1 404 Gone\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n2\r\nbc\r\n0\r\nT: v\r\n\r\n",
        "< Transfer-Encoding=chunked[- 404 1.1 keep 0]abc T=v>");
}

static void a_pause_leaves_the_last_byte_of_the_head(void **state)
{
    static const char head[] = "GET / HTTP/1.1\r\n\r\n";
    struct trace trace = {.at_ends = HTTP1_PAUSE};

    (void)state;
    trace.parser = http1_parser_new(HTTP1_REQUESTS, &handlers, &trace);
    assert_int_equal(http1_parser_feed(trace.parser, head, strlen(head)), strlen(head) - 1);
    buffer_release(&trace.text);
    http1_parser_free(trace.parser);
}

static void an_error_lasts_until_a_reset(void **state)
{
    static const char *const invalid[] = {
        "GET /! HTTP/1.1\r\n\r\n", /* the handler rejects this one */
        "HTTP/1.1 200 OK\r\n\r\n",
        "POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
    };
    static const char valid[] = "GET / HTTP/1.1\r\n\r\n";
    struct trace trace = {0};

    (void)state;
    trace.parser = http1_parser_new(HTTP1_REQUESTS, &handlers, &trace);
    for (size_t i = 0; i < ARRAY_SIZE(invalid); i++) {
        (void)http1_parser_feed(trace.parser, invalid[i], strlen(invalid[i]));
        assert_non_null(http1_parser_error(trace.parser));
        assert_int_equal(http1_parser_feed(trace.parser, valid, strlen(valid)), 0);
        http1_parser_reset(trace.parser);
        assert_int_equal(http1_parser_feed(trace.parser, valid, strlen(valid)), strlen(valid));
        assert_null(http1_parser_error(trace.parser));
    }
    buffer_release(&trace.text);
    http1_parser_free(trace.parser);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_follow_each_other),
        cmocka_unit_test(a_chunked_response_loses_its_framing),
        cmocka_unit_test(a_pause_leaves_the_last_byte_of_the_head),
        cmocka_unit_test(an_error_lasts_until_a_reset),
    };

    return cmocka_run_group_tests_name("http_parser", tests, NULL, NULL);
}
