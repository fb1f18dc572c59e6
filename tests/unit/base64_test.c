#include "unit.h"

#include "base/base64.h"

TEST(pads_each_length_and_reads_it_back)
{
    static const char bytes[] = "\xfb\xff\0ab";
    static const char *const texts[] = {"", "+w==", "+/8=", "+/8A", "+/8AYQ==", "+/8AYWI="};

    for (size_t length = 0; length < ARRAY_SIZE(texts); length++) {
        CLEANUP(buffer_release) struct buffer text = {0};
        CLEANUP(buffer_release) struct buffer back = {0};

        base64_encode(&text, bytes, length);
        assert_string_equal(buffer_text(&text), texts[length]);
        assert_true(base64_decode(&back, buffer_text(&text), text.length));
        assert_int_equal(back.length, length);
        assert_memory_equal(buffer_text(&back), bytes, length);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pads_each_length_and_reads_it_back),
    };

    return cmocka_run_group_tests_name("base64", tests, NULL, NULL);
}
