#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>
#include <sys/param.h>

#include "base/io/framer.h"

/* Spells a line as <line>, and one that is too long as {line}. */
static void add_frames(struct framer *framer, struct buffer *out)
{
    for (struct frame frame; framer_next(framer, &frame);) {
        if (frame.first)
            buffer_add_text(out, frame.oversized ? "{" : "<");
        buffer_add(out, frame.bytes, frame.length);
        if (frame.last)
            buffer_add_text(out, frame.oversized ? "}" : ">");
    }
}

static void check_frames(const char *input, const char *expected)
{
    size_t length = strlen(input);

    for (size_t step = 1; step <= length; step++) {
        CLEANUP(framer_release) struct framer framer = {.limit = 4};
        CLEANUP(buffer_release) struct buffer out = {0};

        for (size_t at = 0; at < length; at += step) {
            size_t size = MIN(step, length - at);

            memcpy(framer_reserve(&framer, size), input + at, size);
            framer_commit(&framer, size);
            add_frames(&framer, &out);
        }
        framer_end(&framer);
        add_frames(&framer, &out);
        assert_string_equal(buffer_text(&out), expected);
    }
}

static void lines_are_the_same_however_they_arrive(void **state)
{
    (void)state;
    check_frames("a\n\nbc\r\nd", "<a\n><\n><bc\r\n><d>");
}

static void the_limit_is_exact_and_the_next_line_is_read(void **state)
{
    (void)state;
    check_frames("1234\n12345\nok\n123456789", "<1234\n>{12345\n}<ok\n>{123456789}");
}

static void an_endless_line_is_not_held(void **state)
{
    CLEANUP(framer_release) struct framer framer = {.limit = 4096};
    struct frame frame;

    (void)state;
    for (int i = 0; i < 10000; i++) {
        memset(framer_reserve(&framer, 1024), 'x', 1024);
        framer_commit(&framer, 1024);
        while (framer_next(&framer, &frame))
            assert_true(frame.oversized && !frame.last);
    }
    assert_in_range(framer.buffer.capacity, 1, 16384);
}

static void a_long_line_is_taken_without_a_copy_and_the_next_stays(void **state)
{
    enum {
        LONG = 3 << 20
    };
    CLEANUP(framer_release) struct framer framer = {.limit = FRAMER_MAX_LINE};
    CLEANUP(buffer_release) struct buffer taken = {0};
    struct frame frame;

    (void)state;
    for (int i = 0; i < LONG / 1024; i++) {
        memset(framer_reserve(&framer, 1024), 'x', 1024);
        framer_commit(&framer, 1024);
    }
    memcpy(framer_reserve(&framer, 7), "\nnext\n", 7);
    framer_commit(&framer, 6);
    assert_true(framer_next(&framer, &frame));
    assert_false(framer_take_long(&framer, frame.bytes, frame.length - 1, &taken));
    assert_true(framer_take_long(&framer, frame.bytes, frame.length, &taken));
    assert_ptr_equal(taken.data, frame.bytes);
    assert_int_equal(taken.length, LONG + 1);
    assert_true(framer_next(&framer, &frame));
    assert_memory_equal(frame.bytes, "next\n", frame.length);
    assert_false(framer_take_long(&framer, frame.bytes, frame.length, &taken));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_are_the_same_however_they_arrive),
        cmocka_unit_test(the_limit_is_exact_and_the_next_line_is_read),
        cmocka_unit_test(an_endless_line_is_not_held),
        cmocka_unit_test(a_long_line_is_taken_without_a_copy_and_the_next_stays),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
