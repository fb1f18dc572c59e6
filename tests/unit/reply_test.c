#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "mcp/output_schema.h"
#include "mcp/partial_message.h"

#define SPAN(text) ((struct json){(text), strlen(text)})
#define REPLY(result) "{\"id\":1,\"result\":" result "}"
#define TEXT(text) "{\"type\":\"text\",\"text\":\"" text "\"}"
#define ANEW(blocks) \
    "{\"jsonrpc\":\"2.0\",\"id\":1.0,\"result\":{\"content\":[" blocks \
    "],\"isError\":true,\"resultType\":\"complete\"}}"

static const struct buffer blocks = {.data = "B", .length = 1};

static void a_stop_is_spliced_into_any_reply(void **state)
{
    static const char *const cases[][2] = {
        {REPLY("{\"content\":[1],\"n\":1.00}"), REPLY("{\"content\":[1,B],\"n\":1.00,\"isError\":true}")},
        {REPLY("{\"isError\" : false,\"content\":[ ]}"), REPLY("{\"isError\" : true,\"content\":[ B]}")},
        {REPLY("{\"content\":[],\"isError\":null}"), REPLY("{\"content\":[B],\"isError\":true}")},
        {REPLY("{\"content\":[1],\"\\u0063ontent\":[2]}"),
         REPLY("{\"content\":[1],\"\\u0063ontent\":[2,B],\"isError\":true}")},
        {REPLY("{\"content\":[\"\xff\\\\\"]}"), REPLY("{\"content\":[\"\xff\\\\\",B],\"isError\":true}")},
        {REPLY("{}"), REPLY("{\"content\":[B],\"isError\":true}")},
        {REPLY("{\"isError\":false}"), REPLY("{\"isError\":true,\"content\":[B]}")},
        {REPLY("{\"resultType\":\"input_required\"}"), ANEW("B")},
        {REPLY("null"), ANEW("B")},
        {REPLY("{\"structuredContent\":{},\"content\":[1]}"), REPLY("{\"content\":[1,B],\"isError\":true}")},
        {REPLY("{\"structuredContent\":{\"a\":1}}"),
         REPLY("{\"content\":[" TEXT("{\\\"a\\\":1}") ",B],\"isError\":true}")},
        {REPLY("{\"content\":[],\"content\":[],\"structuredContent\":{},\"content\":[]}"),
         REPLY("{\"content\":[" TEXT("{}") ",B],\"isError\":true}")},
        {"{\"id\":1,\"error\":{\"code\":1,\"message\":\"m\"}}", ANEW("{\"type\":\"text\",\"text\":\"m\"},B")},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(buffer_release) struct buffer out = {0};
        struct reply reply;

        assert_true(reply_read(SPAN(cases[i][0]), &reply));
        reply_read_result(&reply);
        reply_add_stopped(&out, &reply, SPAN("1.0"), &blocks);
        assert_string_equal(out.data, cases[i][1]);
    }
}

static void a_note_makes_no_error(void **state)
{
    CLEANUP(buffer_release) struct buffer out = {0};
    struct reply reply;

    (void)state;
    assert_true(reply_read(SPAN(REPLY("{\"content\":[\"]\"]}")), &reply));
    reply_read_result(&reply);
    assert_false(reply_failed(&reply));
    reply_add_noted(&out, &reply, &blocks, false);
    assert_string_equal(out.data, REPLY("{\"content\":[\"]\",B]}"));
}

static struct reply result_of(const char *text)
{
    struct reply reply;

    assert_true(reply_read(SPAN(text), &reply));
    reply_read_result(&reply);
    return reply;
}

static void a_note_joins_a_structured_result_only_where_it_has_room(void **state)
{
    static const char *const cases[][2] = {
        {REPLY("{\"content\":[1],\"structuredContent\":{\"n\":1.0}}"),
         REPLY("{\"content\":[1," TEXT("N") "],\"structuredContent\":{\"n\":1.0,\"forkfence\":[\"N\"]}}")},
        {REPLY("{\"content\":[1],\"structuredContent\":null}"),
         REPLY("{\"content\":[1," TEXT("N") "],\"structuredContent\":null}")},
        {REPLY("{\"content\":[1],\"structuredContent\":[2],\"isError\":true}"),
         REPLY("{\"content\":[1," TEXT("N") "],\"isError\":true}")},
        {REPLY("{\"content\":[1],\"structuredContent\":{\"forkfence\":2},\"isError\":true}"),
         REPLY("{\"content\":[1," TEXT("N") "],\"isError\":true}")},
    };
    const struct buffer note = {.data = TEXT("N"), .length = strlen(TEXT("N"))};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(buffer_release) struct buffer out = {0};
        struct reply reply = result_of(cases[i][0]);

        reply_add_noted(&out, &reply, &note, true);
        assert_string_equal(out.data, cases[i][1]);
    }
}

static void a_schema_has_room_unless_a_keyword_may_refuse_a_new_member(void **state)
{
    static const struct {
        const char *schema;
        bool open;
    } cases[] = {
        {"null", true},
        {"{\"type\":\"object\",\"properties\":{\"a\":{\"additionalProperties\":false}}}", true},
        {"{\"additionalProperties\":true}", true},
        {"{\"additionalProperties\":{ }}", true},
        {"{\"additionalProperties\":false}", false},
        {"{\"additionalProperties\":{\"type\":\"integer\"}}", false},
        {"{\"$ref\":\"#/$defs/a\"}", false},
        {"{\"properties\":{\"forkfence\":{}}}", false},
    };
    struct reply result = result_of(REPLY("{\"structuredContent\":{}}"));

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(output_schemas_release) struct output_schemas schemas = {0};
        CLEANUP(freep)
        char *text =
            memory_format(REPLY("{\"tools\":[{\"name\":\"a\",\"outputSchema\":%s}]}"), cases[i].schema);
        struct reply list = result_of(text);

        output_schemas_read_list(&schemas, &list);
        assert_int_equal(output_schemas_allow_notes(&schemas, "a", &result), cases[i].open);
        assert_int_equal(output_schemas_allow_notes(&schemas, NULL, &result), cases[i].open);
        assert_true(output_schemas_allow_notes(&schemas, "b", &result));
    }
}

static void requests_logs_and_torn_lines_are_no_replies(void **state)
{
    static const char *const lines[] = {"",
                                        "{",
                                        "}",
                                        "listening",
                                        "{\"id\":1,\"method\":\"ping\"}",
                                        "{\"id\":1,\"result\":{}",
                                        "{\"id\":1,\"result\":{}} {}"};
    struct reply reply;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
        assert_false(reply_read(SPAN(lines[i]), &reply));
    assert_false(reply_is_rpc(SPAN("{\"level\":\"info\"}")));
    assert_true(reply_is_rpc(SPAN("[{\"jsonrpc\":\"2.0\"}]")));
}

static void an_outline_finds_the_id_wherever_the_pieces_are_cut(void **state)
{
    static const char line[] =
        " {\"result\":{\"id\":1,\"t\":\"\\\\\\\",\\\"id\\\":2\\\\\"}, \"\\u0069d\" : \"a\\\"\" }";

    (void)state;
    for (size_t cut = 0; cut < sizeof(line); cut++) {
        CLEANUP(partial_message_release) struct partial_message partial = {0};

        partial_message_add(&partial, line, cut);
        partial_message_add(&partial, line + cut, strlen(line) - cut);
        assert_true(partial_message_is_reply(&partial));
        assert_true(json_string_is(partial_message_id(&partial), "a\""));
    }
}

static void only_the_results_own_is_error_counts_wherever_the_line_is_cut(void **state)
{
    static const struct {
        const char *line;
        bool is_error;
    } cases[] = {
        {"{\"result\" : {\"content\":[{\"id\":2}],\"id\":3, \"isError\" : true },\"id\":1}", true},
        {"{\"id\":1,\"result\":{\"content\":[{\"isError\":true}],\"method\":1},\"isError\":true}", false},
        {"{\"id\":1,\"result\":{\"isError\":true,\"structuredContent\":{},\"isError\":false}}", false},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        for (size_t cut = 0; cut < strlen(cases[i].line); cut++) {
            CLEANUP(partial_message_release) struct partial_message partial = {0};

            partial_message_add(&partial, cases[i].line, cut);
            assert_false(partial.is_whole);
            partial_message_add(&partial, cases[i].line + cut, strlen(cases[i].line) - cut);
            assert_true(partial.is_whole && partial.has_content && partial_message_is_reply(&partial));
            assert_string_equal(partial.id.data, "1");
            assert_int_equal(partial.is_error, cases[i].is_error);
        }
    }
}

/* Exact-size copies let the sanitizer see any read past the end. */
static void no_damage_to_a_reply_is_read_out_of_bounds(void **state)
{
    static const char line[] = REPLY("{\"isError\":0,\"content\":[{\"a\":\"\\\\\"}],\"structuredContent\":{"
                                     "\"b\":2},\"task\":1},\"error\":[]");
    size_t spliced = 0;

    (void)state;
    for (size_t length = 1; length < sizeof(line); length++) {
        for (size_t at = 0; at < length; at++) {
            for (const char *damage = "{}[]\",:\\ "; *damage; damage++) {
                CLEANUP(buffer_release) struct buffer out = {0};
                CLEANUP(freep) char *copy = memcpy(memory_new(length, 1), line, length);
                struct reply reply;

                copy[at] = *damage;
                if (!reply_read(lenient_trim(copy, length), &reply))
                    continue;
                reply_read_result(&reply);
                reply_add_stopped(&out, &reply, SPAN("1"), &blocks);
                assert_non_null(strchr(out.data, 'B'));
                if (reply_has_content(&reply))
                    reply_add_noted(&out, &reply, &blocks, true);
                spliced++;
            }
        }
    }
    assert_true(spliced);
}

/* Escaped quotes are passed many at a time, so the end is tried at each place of such a run. */
static void a_string_ends_at_its_first_quote_that_is_not_escaped(void **state)
{
    static const char *const endings[] = {"", "\\\\", "\\\"", "\\\\\\\"", "\\\\\\\\"};

    (void)state;
    for (size_t i = 0; i < 400 * ARRAY_SIZE(endings); i++) {
        CLEANUP(buffer_release) struct buffer text = {0};

        buffer_add_text(&text, "\"\\\"");
        for (size_t n = 0; n < i / ARRAY_SIZE(endings); n++)
            buffer_add_text(&text, n % 7 ? "," : "\\\"");
        buffer_add_format(&text, "%s\"", endings[i % ARRAY_SIZE(endings)]);

        size_t end = text.length;

        buffer_add_format(&text, ",%300s", "");
        assert_int_equal(lenient_to_delimiter(&(struct lenient_cursor){0}, text.data, text.length), end);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stop_is_spliced_into_any_reply),
        cmocka_unit_test(a_note_makes_no_error),
        cmocka_unit_test(a_note_joins_a_structured_result_only_where_it_has_room),
        cmocka_unit_test(a_schema_has_room_unless_a_keyword_may_refuse_a_new_member),
        cmocka_unit_test(requests_logs_and_torn_lines_are_no_replies),
        cmocka_unit_test(an_outline_finds_the_id_wherever_the_pieces_are_cut),
        cmocka_unit_test(only_the_results_own_is_error_counts_wherever_the_line_is_cut),
        cmocka_unit_test(no_damage_to_a_reply_is_read_out_of_bounds),
        cmocka_unit_test(a_string_ends_at_its_first_quote_that_is_not_escaped),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
