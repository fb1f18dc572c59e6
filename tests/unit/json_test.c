#include "unit.h"

#include "base/json/json.h"

static struct json scanned(const char *text)
{
    struct json value = {0};

    assert_int_equal(json_scan(text, strlen(text), 0, &value, NULL), 0);
    return value;
}

/* Scans a copy with no byte after it, so that the sanitizer sees any read past the end. */
static const char *fault_of(const char *text, size_t length, unsigned flags)
{
    CLEANUP(freep) char *copy = memcpy(memory_new(length, 1), text, length);
    struct json_fault fault = {0};
    struct json value;

    if (json_scan(copy, length, flags, &value, &fault) == 0)
        return "";
    assert_true(fault.offset <= length);
    return fault.cause;
}

#define FAULT(text, flags) fault_of(text, strlen(text), flags)

TEST(passes_what_the_standard_allows)
{
    static const char *const texts[] = {"0",
                                        "-0",
                                        "1.5e+3",
                                        "1E9",
                                        " null\r\n",
                                        "[[],{}]",
                                        "\"\\ud800\"",
                                        "true",
                                        "\"\x7f\xc3\xa9\\/\"",
                                        "{\"a\" : [1 , false]}"};

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        assert_string_equal(FAULT(texts[i], JSON_REFUSE_REPEATS), "");
}

TEST(refuses_what_lenient_parsers_allow)
{
    static const char *const texts[] = {"",
                                        "01",
                                        "+1",
                                        "1.",
                                        ".5",
                                        "1e",
                                        "-",
                                        "NaN",
                                        "nul",
                                        "[1,]",
                                        "[,1]",
                                        "[1 2]",
                                        "{\"a\":1,}",
                                        "{a:1}",
                                        "{\"a\"}",
                                        "'a'",
                                        "{} {}",
                                        "[}",
                                        "\"\t\"",
                                        "\"\\x\"",
                                        "\"\\u12g4\"",
                                        "\"\xc0\x80\"",
                                        "\"\xed\xa0\x80\"",
                                        "\xef\xbb\xbf{}",
                                        "[]//"};

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        assert_string_not_equal(FAULT(texts[i], 0), "");
    assert_string_not_equal(fault_of("1\0", 2, 0), "");
}

TEST(refuses_every_truncation)
{
    const char *text = "{\"a long key, past one block\":[-1.5e3,true,\"\\u00e9\xe2\x82\xac\\n\",null,{}]}";

    for (size_t length = 0; length < strlen(text); length++)
        assert_string_not_equal(fault_of(text, length, JSON_REFUSE_REPEATS), "");
    assert_string_equal(FAULT(text, JSON_REFUSE_REPEATS), "");
}

TEST(flags_choose_what_else_is_a_fault)
{
    assert_contains(FAULT("[1,\r2]", JSON_REFUSE_CR), "carriage return");
    assert_contains(FAULT("1\r", JSON_REFUSE_CR), "carriage return");
    assert_string_equal(FAULT("\"\xff\"", JSON_ALLOW_BAD_UTF8), "");
    assert_string_equal(FAULT("{\"a\":1,\"a\":2}", 0), "");
    assert_contains(FAULT("[{\"a\":{\"b\":1},\"\\u0061\":2}]", JSON_REFUSE_REPEATS), "repeated");
    assert_contains(FAULT("{\"\xf0\x9f\x98\x80\":1,\"\\ud83d\\ude00\":2}", JSON_REFUSE_REPEATS), "repeated");
    assert_string_equal(
        FAULT("{\"a\":{\"a\":1,\"b\":1},\"b\":2,\"a\\u0000\":3,\"A\":4}", JSON_REFUSE_REPEATS), "");
}

TEST(finds_any_one_repeat_among_many_keys)
{
    for (int count = 1; count <= 20000; count += count < 40 ? 1 : count) {
        CLEANUP(buffer_release) struct buffer text = {0};
        struct json_fault fault;
        struct json value;

        for (int i = 0; i < count; i++)
            buffer_add_format(&text, "%c\"k%d\":{\"x\":0,\"y\":0}", i ? ',' : '{', i);

        size_t open = text.length;

        buffer_add_text(&text, "}");
        assert_string_equal(FAULT(text.data, JSON_REFUSE_REPEATS), "");
        for (int i = 0; i < count; i += 1 + count / 41) {
            buffer_resize(&text, open);
            buffer_add_format(&text, ",\"\\u006b%d\":0}", i);
            assert_int_equal(json_scan(text.data, text.length, JSON_REFUSE_REPEATS, &value, &fault), -EINVAL);
            assert_int_equal(fault.offset, open + 1);
        }
    }
}

TEST(bounds_nesting)
{
    char text[2 * (JSON_MAX_DEPTH + 1)];

    memset(text, '[', sizeof(text) / 2);
    memset(text + sizeof(text) / 2, ']', sizeof(text) / 2);
    assert_contains(fault_of(text, sizeof(text), 0), "nested");
    assert_string_equal(fault_of(text + 1, sizeof(text) - 2, 0), "");
}

TEST(walks_past_brackets_and_quotes_inside_strings)
{
    static const char *const items[] = {"\"]\\\\\"", "{\"}\\\"\":[1,{\"[\":\"0123456789abcdef\"}]}", "-1e3",
                                        "[]", "null"};
    CLEANUP(freep)
    char *text = memory_format("[ %s,%s ,\n%s , %s,%s]", items[0], items[1], items[2], items[3], items[4]);
    struct json item = {0};

    for (size_t i = 0; i < ARRAY_SIZE(items); i++) {
        assert_true(json_next_item(scanned(text), &item));
        assert_int_equal(item.length, strlen(items[i]));
        assert_memory_equal(item.start, items[i], item.length);
    }
    assert_false(json_next_item(scanned(text), &item));
}

TEST(a_member_is_in_doubt_if_another_key_folds_to_its_name)
{
    static const char *const texts[] = {"{\"task\":1,\"Task\":2}", "{\"ta\xc5\xbfk\":1}",
                                        "{\"tas\\u212a\":1}", "{\"task\\u0000x\":1}"};
    struct json value;

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        assert_int_equal(json_member(scanned(texts[i]), "task", &value), -ENOTUNIQ);
    assert_int_equal(json_member(scanned("{\"tas\":1,\"t\\u0061sk\":true,\"tasks\":3}"), "task", &value), 0);
    assert_int_equal(json_type(value), JSON_TRUE);
    assert_int_equal(json_member((struct json){0}, "task", &value), 0);
    assert_int_equal(json_type(value), JSON_ABSENT);
}

TEST(decodes_strings_and_numbers)
{
    CLEANUP(buffer_release) struct buffer out = {0};
    double number = 0;

    assert_int_equal(json_string(scanned("\"a\\n\\u0000\\u00e9\\u20ac\\ud83d\\ude00\\\"\""), &out), 0);
    assert_int_equal(out.length, 13);
    assert_memory_equal(out.data, "a\n\0\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\"", 13);
    buffer_resize(&out, 0);
    assert_int_equal(json_string(scanned("\"\\ud83d\\u0041\""), &out), -EILSEQ);
    assert_string_equal(out.data, "\xef\xbf\xbd"
                                  "A");
    assert_int_equal(json_string(scanned("1"), &out), -EINVAL);
    assert_true(json_string_is(scanned("\"a\\/b\""), "a/b"));
    assert_false(json_string_is(scanned("\"a\\u0000\""), "a"));
    assert_int_equal(json_number(scanned("-2.5e1"), &number), 0);
    assert_true(number == -25);
    assert_int_equal(json_number(scanned("1e999"), &number), -ERANGE);
}

TEST(quotes_any_bytes)
{
    CLEANUP(buffer_release) struct buffer out = {0};

    json_add_string(&out, "\"\\\n\0\xc3\xa9\xffz", 8);
    assert_string_equal(out.data, "\"\\\"\\\\\\n\\u0000\xc3\xa9\xef\xbf\xbdz\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(passes_what_the_standard_allows),
        cmocka_unit_test(refuses_what_lenient_parsers_allow),
        cmocka_unit_test(refuses_every_truncation),
        cmocka_unit_test(flags_choose_what_else_is_a_fault),
        cmocka_unit_test(finds_any_one_repeat_among_many_keys),
        cmocka_unit_test(bounds_nesting),
        cmocka_unit_test(walks_past_brackets_and_quotes_inside_strings),
        cmocka_unit_test(a_member_is_in_doubt_if_another_key_folds_to_its_name),
        cmocka_unit_test(decodes_strings_and_numbers),
        cmocka_unit_test(quotes_any_bytes),
    };

    return cmocka_run_group_tests_name("json", tests, NULL, NULL);
}
