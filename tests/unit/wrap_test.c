#include "unit.h"

#include "tools/wrap/plan.h"

#define SERVER(members) "{\"servers\":{\"s\":{" members "}}}"
#define GATE "\"command\":\"/bin/forkfence\""

static const char *const no_options[] = {NULL};

/* The new text, or the error. */
static char *rewrite(const char *text, size_t length, bool undo)
{
    CLEANUP(plan_release) struct plan plan = {0};
    CLEANUP(buffer_release) struct buffer shown = {0};
    CLEANUP(freep) char *exact = memcpy(memory_new(length ?: 1, 1), text, length); /* no NUL to stop at */
    struct buffer out = {0};
    struct error error;

    if (plan_make(exact, length, &(struct wrapping){"/bin/forkfence", no_options, undo}, &plan, &error) < 0)
        return memory_copy(error.text);
    patch_show(&plan.patch, &plan.config, &shown);
    assert_int_equal(!shown.length, !plan.changed);
    patch_apply(&plan.patch, &plan.config, &out);
    return buffer_take(&out);
}

static void assert_becomes(const char *text, bool undo, const char *expected)
{
    CLEANUP(freep) char *result = rewrite(text, strlen(text), undo);

    assert_string_equal(result, expected);
}

static const char *const pairs[][2] = {
    {SERVER("\"command\":\"a\",\"args\":[\"b\"]"),
     SERVER(GATE ",\"args\":[\"run\", \"--name\", \"s\", \"--\", \"a\", \"b\"]")},
    {SERVER("\"command\":\"a\", \"args\": []"),
     SERVER(GATE ", \"args\": [\"run\", \"--name\", \"s\", \"--\", \"a\"]")},
    {SERVER("\"command\":\"a\""), SERVER(GATE ", \"args\": [\"run\", \"--name=s\", \"--\", \"a\"]")},
    {SERVER("\r\n\t\"command\":\"\\u0061\\/b\", // c\r\n"),
     SERVER("\r\n\t" GATE ",\r\n\t\"args\": [\"run\", \"--name=s\", \"--\", \"\\u0061\\/b\"], // c\r\n")},
    {"\xef\xbb\xbf" SERVER("\"args\":[ // ]\n  \"--\",\n],/*\"*/\"command\":\"a\""),
     "\xef\xbb\xbf" SERVER(
         "\"args\":[ // ]\n  \"run\", \"--name\", \"s\", \"--\", \"a\",\n  \"--\",\n],/*\"*/" GATE)},
    {"{\"projects\":{\"/p\":{\"mcpServers\":{\"\":{\"command\":\"a\",\"args\":[ ]}}}}}",
     "{\"projects\":{\"/p\":{\"mcpServers\":{\"\":{" GATE
     ",\"args\":[\"run\", \"--name\", \"server\", \"--\", \"a\" ]}}}}}"},
};

TEST(wrapping_is_exact_happens_once_and_is_undone)
{
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        assert_becomes(pairs[i][0], false, pairs[i][1]);
        assert_becomes(pairs[i][1], false, pairs[i][1]);
        assert_becomes(pairs[i][1], true, pairs[i][0]);
    }
}

TEST(undoing_keeps_what_the_user_has_added)
{
    static const char *const cases[][2] = {
        {SERVER(GATE ",\"args\":[\"run\",\"--observe\",\"--name=s\",\"--\",\"a\",\"new\"]"),
         SERVER("\"command\":\"a\",\"args\":[\"new\"]")},
        {SERVER(GATE ",\"args\":[\"run\", // why\n\"--name=s\",\"--\",\"a\",]"),
         SERVER("\"command\":\"a\",\"args\":[// why\n]")},
        {SERVER(GATE ", // why\n\"args\":[\"run\",\"--name=s\",\"--\",\"a\"]"),
         SERVER("\"command\":\"a\" // why\n")},
        {SERVER("\"args\":[\"run\",\"--name=s\",\"--\",\"a\"]," GATE), SERVER("\"command\":\"a\"")},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_becomes(cases[i][0], true, cases[i][1]);
}

TEST(other_entries_are_left_alone_both_ways)
{
    static const char *const cases[] = {
        SERVER("\"url\":\"http://localhost/\""),
        SERVER("\"type\":\"sse\",\"command\":\"a\""),
        SERVER("\"command\":\"npx -y a\""),
        SERVER("\"command\":\"forkfence\",\"args\":[\"run\",\"--name\",\"s\",\"--\",\"a\"]"),
        SERVER("\"command\":\"sudo\",\"args\":[\"/bin/forkfence\",\"run\",\"--\",\"a\"]"),
        SERVER(GATE ",\"args\":[\"run\",\"--name\",\"s\",\"--\"]"),
        "{\"servers\":{\"a\":1,\"b\":[2]},\"other\":{\"servers\":{\"s\":{\"command\":\"a\"}}}}",
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_becomes(cases[i], false, cases[i]);
        assert_becomes(cases[i], true, cases[i]);
    }
}

TEST(a_fault_has_its_line_and_column)
{
    static const char *const cases[][2] = {
        {"", "1:1: the file ends too early"},
        {"\xef\xbb\xbf{\"\xc3\xa9\" 1}", "1:6: expected a colon"},
        {"{\r\n\"a\":1\r\n \"b\":2}", "3:2: expected a comma or }"},
        {"{\r'a':1}", "2:1: expected a key in double quotes"},
        {"{\"a\":[,]}", "1:7: expected a value"},
        {"{\"a\":\"b\n}", "1:6: this string is not closed on its line"},
        {"{ /*/", "1:3: this comment is never closed"},
        {"{}}", "1:3: text follows the closing }"},
        {"\xff\xfe{", "1:1: the file is UTF-16 or UTF-32: save it as UTF-8"},
        {SERVER("\"command\":\"a\",\"command\":\"b\""), "1:32: this key is repeated: remove one"},
        {SERVER("\"args\":\"a\""), "1:25: \"args\" must be an array"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_becomes(cases[i][0], false, cases[i][1]);
}

TEST(deep_nesting_is_refused)
{
    char text[4096] = "{\"a\":";

    memset(text + strlen(text), '[', 4000);
    assert_becomes(text, false, "1:517: values nest too deep");
}

static void assert_refused_or_undone(const char *text, size_t length)
{
    CLEANUP(freep) char *wrapped = rewrite(text, length, false);
    CLEANUP(freep) char *original = memory_copy_n(text, length);

    if (strchr("0123456789", *wrapped))
        return;
    assert_becomes(wrapped, false, wrapped);
    assert_becomes(wrapped, true, original);
}

TEST(every_cut_and_changed_byte_is_refused_or_undone)
{
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        for (size_t at = 0; pairs[i][0][at]; at++) {
            CLEANUP(freep) char *text = memory_copy(pairs[i][0]);

            assert_refused_or_undone(text, at);
            for (const char *byte = "\"\\/*,:[]{} \r\n1\xff"; (text[at] = *byte); byte++)
                assert_refused_or_undone(text, strlen(text));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrapping_is_exact_happens_once_and_is_undone),
        cmocka_unit_test(undoing_keeps_what_the_user_has_added),
        cmocka_unit_test(other_entries_are_left_alone_both_ways),
        cmocka_unit_test(a_fault_has_its_line_and_column),
        cmocka_unit_test(deep_nesting_is_refused),
        cmocka_unit_test(every_cut_and_changed_byte_is_refused_or_undone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
