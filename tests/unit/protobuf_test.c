#include "unit.h"

#include "cli/events/otlp/protobuf.h"

TEST(fields_have_the_bytes_of_the_wire_format)
{
    static const char expected[] = "\x08\x96\x01\x12\x04z\xef\xbf\xbd\x81\x01\x02\x01\0\0\0\0\0\0";
    CLEANUP(buffer_release) struct buffer message = {0};

    protobuf_add_varint(&message, 1, 150);
    protobuf_add_string(&message, 2, "z\xff", 2);
    protobuf_add_fixed64(&message, 16, 0x102);
    assert_int_equal(message.length, sizeof(expected) - 1);
    assert_memory_equal(message.data, expected, message.length);
}

TEST(a_field_is_found_behind_others_unless_the_message_is_cut)
{
    CLEANUP(buffer_release) struct buffer message = {0};

    protobuf_add_fixed64(&message, 1, 7);
    protobuf_add_varint(&message, 2, UINT64_MAX);
    protobuf_add_string(&message, 3, "words", 5);
    assert_int_equal(protobuf_find(message.data, message.length, 2).number, UINT64_MAX);
    assert_memory_equal(protobuf_find(message.data, message.length, 3).bytes, "words", 5);
    assert_null(protobuf_find(message.data, message.length, 4).bytes);
    for (size_t length = 0; length < message.length; length++) {
        CLEANUP(freep) char *cut = memory_copy_n(message.data, length);

        assert_null(protobuf_find(cut, length, 3).bytes);
    }
}

TEST(a_length_beyond_the_message_finds_nothing)
{
    static const char huge[] = "\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01xyz";

    assert_null(protobuf_find(huge, sizeof(huge) - 1, 1).bytes);
    assert_null(protobuf_find(NULL, 0, 1).bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_have_the_bytes_of_the_wire_format),
        cmocka_unit_test(a_field_is_found_behind_others_unless_the_message_is_cut),
        cmocka_unit_test(a_length_beyond_the_message_finds_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
