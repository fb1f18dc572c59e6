#include "unit.h"

#include "base/buffer.h"

TEST(stays_a_c_string_as_it_grows_and_shrinks)
{
    CLEANUP(buffer_release) struct buffer buffer = {0};

    assert_string_equal(buffer_text(&buffer), "");
    for (int i = 0; i < 1000; i++)
        buffer_add_format(&buffer, "%03d", i);
    assert_int_equal(strlen(buffer.data), 3000);
    buffer_drop(&buffer, 2994);

    CLEANUP(freep) char *taken = buffer_take(&buffer);

    assert_string_equal(taken, "998999");
    assert_int_equal(buffer.length, 0);
}

TEST(reads_a_file_up_to_a_limit)
{
    CLEANUP(buffer_release) struct buffer buffer = {0};

    assert_int_equal(buffer_read_file(&buffer, "/proc/sys/kernel/ostype", 6), 0);
    assert_string_equal(buffer.data, "Linux\n");
    assert_int_equal(buffer_read_file(&buffer, "/proc/sys/kernel/ostype", 5), -EFBIG);
    assert_int_equal(buffer_read_file(&buffer, "/dev/zero", 10000), -EFBIG);
    assert_int_equal(buffer_read_file(&buffer, "/", 10), -EISDIR);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stays_a_c_string_as_it_grows_and_shrinks),
        cmocka_unit_test(reads_a_file_up_to_a_limit),
    };

    return cmocka_run_group_tests_name("buffer", tests, NULL, NULL);
}
