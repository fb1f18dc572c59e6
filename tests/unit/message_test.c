#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "mcp/id.h"
#include "mcp/match_args.h"
#include "mcp/message.h"

#define SPAN(text) ((struct json){(text), strlen(text)})

static int read_line(const char *line, struct message *message)
{
    struct error error;
    struct json value;
    size_t count;

    return message_scan(line, strlen(line), &value, &count, &error) ?: message_read(value, message, &error);
}

static void what_parsers_disagree_about_is_refused(void **state)
{
    static const struct {
        const char *line;
        int code;
    } cases[] = {
        {"{\"method\":\"ping\"} {}", RPC_PARSE_ERROR},
        {"{\"method\":\"ping\",\"id\":01}", RPC_PARSE_ERROR},
        {"{\"method\":\"ping\",\"\\u006dethod\":\"tools/call\"}", RPC_INVALID_REQUEST},
        {"{\"method\":\r\"ping\"}\n", RPC_INVALID_REQUEST},
        {"{\"method\":\"ping\"}\r\r\n", RPC_INVALID_REQUEST},
        {"{\"Method\":\"tools/call\",\"result\":{}}", RPC_INVALID_REQUEST},
        {"{\"method\":\"tools/call\\u0000\"}", RPC_INVALID_REQUEST},
        {"{\"method\":[\"tools/call\"]}", RPC_INVALID_REQUEST},
        {"{\"method\":\"ping\",\"id\":null}", RPC_INVALID_REQUEST},
        {"{\"method\":\"tools/call\",\"params\":{\"name\":\"a\",\"NAME\":\"b\"}}", RPC_INVALID_REQUEST},
        {"{\"method\":\"tools/call\",\"params\":{\"name\":\"a\\ud800\"}}", RPC_INVALID_PARAMS},
        {"{\"method\":\"tools/call\",\"params\":[\"a\"]}", RPC_INVALID_PARAMS},
        {"{\"method\":\"tools/call\",\"params\":{\"name\":\"a\",\"arguments\":\"{}\"}}", RPC_INVALID_PARAMS},
        {"[]", RPC_INVALID_REQUEST},
        {"{}", RPC_INVALID_REQUEST},
        {"7", RPC_INVALID_REQUEST},
    };
    struct message message;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_int_equal(read_line(cases[i].line, &message), cases[i].code);
}

static void each_kind_is_told_however_it_is_escaped(void **state)
{
    struct message message = {0};

    (void)state;
    assert_int_equal(read_line("{\"method\":\"tools\\/c\\u0061ll\",\"params\":{\"name\":\"a\"}}"
                               "\r\n",
                               &message),
                     0);
    assert_int_equal(message.kind, MESSAGE_CALL);
    assert_true(json_string_is(message.tool, "a"));
    assert_int_equal(
        read_line("{\"method\":\"notifications/cancelled\",\"params\":{\"requestId\":\"x\"}}", &message), 0);
    assert_true(json_string_is(message.cancelled, "x"));
    assert_int_equal(read_line("{\"id\":1,\"result\":{}}", &message), 0);
    assert_int_equal(message.kind, MESSAGE_REPLY);
    assert_int_equal(message.id.length, 0);
}

static bool same_id(const char *a, const char *b)
{
    CLEANUP(buffer_release) struct buffer first = {0};
    CLEANUP(buffer_release) struct buffer second = {0};

    assert_int_equal(id_key(SPAN(a), &first), 0);
    assert_int_equal(id_key(SPAN(b), &second), 0);
    return first.length == second.length &&
           memcmp(buffer_text(&first), buffer_text(&second), first.length) == 0;
}

static void ids_match_by_exact_value(void **state)
{
    (void)state;
    assert_true(same_id("7", "7.0"));
    assert_true(same_id("700", "0.07E+4"));
    assert_true(same_id("7", "70e-1"));
    assert_true(same_id("0", "-0.0e9"));
    assert_true(same_id("\"8\"", "\"\\u0038\""));
    assert_false(same_id("8", "\"8\""));
    assert_false(same_id("7", "-7"));
    assert_false(same_id("7", "70"));
    assert_false(same_id("9007199254740993", "9007199254740992"));
    assert_false(same_id("\"a\\u0000b\"", "\"a\\u0000c\""));
}

static void words_are_the_strings_and_numbers_at_any_depth(void **state)
{
    static const char *const expected[] = {"x: y", "-1.5", "q\"", "cut"};
    CLEANUP(match_args_release) struct match_args words = {0};

    (void)state;
    match_args_read(SPAN("{\"a\" : \"x: y\",\"b\":[true, -1.5 "
                         ",{\"c\":\"q\\\"\"},\"\"],\"d\":null,\"e\":\"cut\\u0000off\"}"),
                    &words);
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        assert_string_equal(words.word[i], expected[i]);
    assert_null(words.word[ARRAY_SIZE(expected)]);
}

static void words_are_bounded_and_cut_between_characters(void **state)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(match_args_release) struct match_args words = {0};

    (void)state;
    buffer_add_text(&text, "{\"a\":[\"");
    for (int i = 0; i < 2000; i++)
        buffer_add_text(&text, "\\u20ac");
    buffer_add_text(&text, "\"");
    for (int i = 0; i < 100; i++)
        buffer_add_text(&text, ",1");
    buffer_add_text(&text, "]}");
    match_args_read(SPAN(buffer_text(&text)), &words);
    assert_int_equal(strlen(words.word[0]), MATCH_ARG_MAX_LENGTH / 3 * 3);
    assert_non_null(words.word[MATCH_ARGS_MAX - 1]);
    assert_null(words.word[MATCH_ARGS_MAX]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_parsers_disagree_about_is_refused),
        cmocka_unit_test(each_kind_is_told_however_it_is_escaped),
        cmocka_unit_test(ids_match_by_exact_value),
        cmocka_unit_test(words_are_the_strings_and_numbers_at_any_depth),
        cmocka_unit_test(words_are_bounded_and_cut_between_characters),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
