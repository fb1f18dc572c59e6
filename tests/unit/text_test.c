#include "unit.h"

#include "base/text.h"

TEST(decodes_only_well_formed_sequences)
{
    static const char *const bad[] = {
        "", "\x80", "\xc0\xaf", "\xe0\x9f\xbf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82", "\xc3z"};
    uint32_t code_point = 0;

    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_int_equal(text_decode(bad[i], strlen(bad[i]), &code_point), 0);
    assert_int_equal(text_decode("\xf4\x8f\xbf\xbf", 4, &code_point), 4);
    assert_int_equal(code_point, 0x10ffff);
}

TEST(replaces_ill_formed_bytes)
{
    CLEANUP(buffer_release) struct buffer out = {0};

    text_add_valid(&out, "\xc3\xa9\xffz", 4);
    assert_string_equal(out.data, "\xc3\xa9\xef\xbf\xbdz");
}

TEST(spells_out_what_would_steer_a_terminal)
{
    CLEANUP(buffer_release) struct buffer out = {0};
    const char *text = "\x1b[2J\n\xc2\x9b\xe2\x80\x8f\xff\xc3\xa9";

    text_add_printable(&out, text, strlen(text));
    assert_string_equal(out.data, "\\x1b[2J\\x0a\\u009b\\u200f\\xff\xc3\xa9");
}

TEST(escapes_json_without_changing_its_value)
{
    static const char json[] = "{\n\"\x7f\xc2\x9b\":\t\"é\u200f\\n\u2028😀\xff\"}";
    CLEANUP(buffer_release) struct buffer out = {0};

    text_add_printable_json(&out, json, strlen(json));
    assert_string_equal(out.data, "{ \"\\u007f\\u009b\": \"é\\u200f\\n\\u2028😀\\ufffd\"}");
}

TEST(a_copy_that_is_cut_ends_between_two_characters)
{
    CLEANUP(freep) char *cut = text_copy_fitting("a\u20acb", 3);
    CLEANUP(freep) char *whole = text_copy_fitting("a\u20acb", 5);

    assert_string_equal(cut, "a");
    assert_string_equal(whole, "a\u20acb");
    assert_null(text_copy_fitting(NULL, 3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_that_is_cut_ends_between_two_characters),
        cmocka_unit_test(decodes_only_well_formed_sequences),
        cmocka_unit_test(replaces_ill_formed_bytes),
        cmocka_unit_test(spells_out_what_would_steer_a_terminal),
        cmocka_unit_test(escapes_json_without_changing_its_value),
    };

    return cmocka_run_group_tests_name("text", tests, NULL, NULL);
}
