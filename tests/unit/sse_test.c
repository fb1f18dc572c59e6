#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>
#include <sys/param.h>

#include "http/sse.h"

/* Reads `input` in pieces of every size, and writes each event out again. */
static void check_events(const char *input, const char *expected)
{
    size_t length = strlen(input);

    for (size_t step = 1; step <= length; step++) {
        CLEANUP(sse_release) struct sse sse = {.limit = 48};
        CLEANUP(buffer_release) struct buffer out = {0};
        const struct sse_event *event = &sse.event;

        for (size_t at = 0; at < length && sse.state != SSE_OVERSIZED;) {
            at += sse_feed(&sse, input + at, MIN(step, length - at));
            if (sse.state == SSE_EVENT)
                sse_add_event(&out, event, event->has_data ? buffer_text(&event->data) : NULL,
                              event->data.length);
        }
        buffer_add_text(&out, sse.state == SSE_OVERSIZED ? "!" : "");
        assert_string_equal(buffer_text(&out), expected);
    }
}

static void lines_end_in_cr_lf_or_both(void **state)
{
    (void)state;
    check_events("data: a\n\ndata: b\r\n\r\ndata: c\r\rdata:d\r\n\n",
                 "data: a\n\ndata: b\n\ndata: c\n\ndata: d\n\n");
}

static void data_lines_are_joined_and_lose_one_space(void **state)
{
    (void)state;
    check_events("data:  a\ndata\ndata: b:c\n\n", "data:  a\ndata: \ndata: b:c\n\n");
}

static void the_last_id_type_and_retry_count(void **state)
{
    (void)state;
    check_events("id: 1\nid: 2\nevent: x\nretry: 5\nretry: 6s\n\nid\n\n",
                 "event: x\nid: 2\nretry: 5\n\nid: \n\n");
}

static void comments_and_unknown_fields_leave_an_empty_event(void **state)
{
    (void)state;
    check_events(": ping\n\ndatas: a\nData: b\n\n", ":\n\n:\n\n");
}

static void only_the_first_byte_order_mark_is_skipped(void **state)
{
    (void)state;
    check_events("\uFEFFdata: a\n\n\uFEFFdata: b\n\n", "data: a\n\n:\n\n");
}

static void an_unfinished_event_is_not_given(void **state)
{
    (void)state;
    check_events("data: a\n\ndata: b\n", "data: a\n\n");
}

static void the_limit_is_for_each_event(void **state)
{
    (void)state;
#define LINE "data: 012345678901234567\n"
    check_events(LINE LINE "\n" LINE LINE ":\n\n", LINE LINE "\n!");
}

static void data_cannot_add_a_field(void **state)
{
    CLEANUP(buffer_release) struct buffer out = {0};

    (void)state;
    sse_add_event(&out, &(struct sse_event){0}, "a\rid: 1\n\nb", 10);
    assert_string_equal(out.data, "data: a\ndata: id: 1\ndata: \ndata: b\n\n");
}

static void a_message_stays_on_one_line(void **state)
{
    CLEANUP(buffer_release) struct buffer out = {0};

    (void)state;
    sse_add_message(&out, "1-2", "{\r}\r", 4);
    sse_add_message(&out, NULL, "{}", 2);
    assert_string_equal(out.data, "id: 1-2\nevent: message\ndata: { } \n\nevent: message\ndata: {}\n\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_end_in_cr_lf_or_both),
        cmocka_unit_test(data_lines_are_joined_and_lose_one_space),
        cmocka_unit_test(the_last_id_type_and_retry_count),
        cmocka_unit_test(comments_and_unknown_fields_leave_an_empty_event),
        cmocka_unit_test(only_the_first_byte_order_mark_is_skipped),
        cmocka_unit_test(an_unfinished_event_is_not_given),
        cmocka_unit_test(the_limit_is_for_each_event),
        cmocka_unit_test(data_cannot_add_a_field),
        cmocka_unit_test(a_message_stays_on_one_line),
    };

    return cmocka_run_group_tests_name("sse", tests, NULL, NULL);
}
