#include "unit.h"

#include "tools/wrap/plan.h"

#define SERVER(members) "{\"servers\":{\"s\":{" members "}}}"
#define GATE "\"command\":\"/bin/forkfence\""

#define WORDS "\"run\", \"--name\", \"s\", \"--\""
#define TOML_GATE "command = \"/bin/forkfence\""
#define ADDED(command) "args = [\"run\", \"--name=s\", \"--\", " command "]"

static const struct config_format *format;
static struct wrapping wrapping;

static int use_json(void **state __attribute__((unused)))
{
    format = &config_format_json;
    wrapping = (struct wrapping){.program = "/bin/forkfence"};
    return 0;
}

static int use_toml(void **state)
{
    (void)use_json(state);
    format = &config_format_toml;
    return 0;
}

/* The new text, or the error. */
static char *rewrite(const char *text, size_t length, bool undo)
{
    CLEANUP(plan_release) struct plan plan = {0};
    CLEANUP(buffer_release) struct buffer shown = {0};
    CLEANUP(freep) char *exact = memcpy(memory_new(length ?: 1, 1), text, length); /* no NUL to stop at */
    struct buffer out = {0};
    struct error error;

    wrapping.undo = undo;
    if (plan_make(format, exact, length, &wrapping, &plan, &error) < 0)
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
    {"{\"mcp\":{\"s\":{\"type\":\"local\",\"command\":[\"a\",\"b\"]}}}",
     "{\"mcp\":{\"s\":{\"type\":\"local\",\"command\":[\"/bin/forkfence\", " WORDS ", \"a\",\"b\"]}}}"},
    {"{\"mcp\":{\"servers\":{\"command\":[\n \"a\"]}}}",
     "{\"mcp\":{\"servers\":{\"command\":[\n \"/bin/forkfence\", \"run\", \"--name\", \"servers\", \"--\",\n "
     "\"a\"]}}}"},
    {"{\"context_servers\":{\"s\":{\"command\":\"a\",\"args\":[]},\"e\":{\"command\":null}}}",
     "{\"context_servers\":{\"s\":{" GATE ",\"args\":[" WORDS ", \"a\"]},\"e\":{\"command\":null}}}"},
    {"{\"context_servers\":{\"s\":{\"command\":{\"path\":\"a\",\"args\":[]}}}}",
     "{\"context_servers\":{\"s\":{\"command\":{\"path\":\"/bin/forkfence\",\"args\":[" WORDS ", \"a\"]}}}}"},
    {"{\"$schema\":\"x\",\"s\":{\"command\":\"a\",\"args\":[]},\"far\":{\"url\":\"u\"}}",
     "{\"$schema\":\"x\",\"s\":{" GATE ",\"args\":[" WORDS ", \"a\"]},\"far\":{\"url\":\"u\"}}"},
};

static const char *const toml_pairs[][2] = {
    {"[mcp_servers.s]\ncommand = \"a\"\nargs = [\"b\"]\n",
     "[mcp_servers.s]\n" TOML_GATE "\nargs = [" WORDS ", \"a\", \"b\"]\n"},
    {"[mcp_servers.s]\ncommand = 'a\\b'", "[mcp_servers.s]\n" TOML_GATE "\n" ADDED("'a\\b'")},
    {"\xef\xbb\xbf"
     "[ \"mcp_servers\" . 's' ]\r\n  command = \"a\" # c\r\n[mcp_servers.s.env]\r\ncommand = \"e\"",
     "\xef\xbb\xbf"
     "[ \"mcp_servers\" . 's' ]\r\n  " TOML_GATE
     " # c\r\n  " ADDED("\"a\"") "\r\n[mcp_servers.s.env]\r\ncommand = \"e\""},
    {"x = 1\r\nmcp_servers.\"s\".command = \"\"\"\na\"\"\"",
     "x = 1\r\nmcp_servers.\"s\"." TOML_GATE "\r\nmcp_servers.\"s\"." ADDED("\"\"\"\na\"\"\"")},
    {"[mcp_servers.s]\nargs = [ # ]\n  \"b\", # c\n]\ncommand = \"a\"\n",
     "[mcp_servers.s]\nargs = [ # ]\n  " WORDS ", \"a\",\n  \"b\", # c\n]\n" TOML_GATE "\n"},
    {"[mcp_servers]\ns = { command = \"a\" }\nfar = { url = \"u\" }\n",
     "[mcp_servers]\ns = { " TOML_GATE ", " ADDED("\"a\"") " }\nfar = { url = \"u\" }\n"},
    {"mcp_servers = {s.command = \"a\", t.url = \"u\", s.cwd = \"/\"}",
     "mcp_servers = {s." TOML_GATE ", s." ADDED("\"a\"") ", t.url = \"u\", s.cwd = \"/\"}"},
    {"mcp_servers.s = {\n  command = \"a\", # c\n}",
     "mcp_servers.s = {\n  " TOML_GATE ",\n  " ADDED("\"a\"") ", # c\n}"},
    {"n = '''\n[mcp_servers.s]\ncommand = \"x\"'''\n[mcp_servers.s]\ncommand = \"a\"\n",
     "n = '''\n[mcp_servers.s]\ncommand = \"x\"'''\n[mcp_servers.s]\n" TOML_GATE "\n" ADDED("\"a\"") "\n"},
};

static void assert_pairs(const char *const (*cases)[2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        assert_becomes(cases[i][0], false, cases[i][1]);
        assert_becomes(cases[i][1], false, cases[i][1]);
        assert_becomes(cases[i][1], true, cases[i][0]);
    }
}

TEST(wrapping_is_exact_happens_once_and_is_undone)
{
    assert_pairs(pairs, ARRAY_SIZE(pairs));
}

TEST(wrapping_toml_is_exact_happens_once_and_is_undone)
{
    assert_pairs(toml_pairs, ARRAY_SIZE(toml_pairs));
}

TEST(undoing_toml_keeps_what_the_user_has_added)
{
    static const char *const cases[][2] = {
        {"[mcp_servers.s]\n" TOML_GATE "\n" ADDED("\"a\"") " # why\n",
         "[mcp_servers.s]\ncommand = \"a\"\n# why\n"},
        {"[mcp_servers.s]\n" TOML_GATE "\n" ADDED("\"a\" # why\n") "\n",
         "[mcp_servers.s]\ncommand = \"a\"\nargs = [ # why\n]\n"},
        {"[mcp_servers.s]\n" ADDED("\"a\"") "\n" TOML_GATE "\n", "[mcp_servers.s]\ncommand = \"a\"\n"},
        {"mcp_servers = {s." TOML_GATE ", t.url = \"u\", s." ADDED("\"a\"") "}",
         "mcp_servers = {s.command = \"a\", t.url = \"u\"}"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_becomes(cases[i][0], true, cases[i][1]);
}

#define WITH_OPTIONS(words) SERVER(GATE ",\"args\":[\"run\", " words ", \"--\", \"a\", \"--observe\"]")

TEST(new_options_replace_only_those_that_wrap_writes)
{
    static const char *const cases[][2] = {
        {WITH_OPTIONS("\"--name=s\""), WITH_OPTIONS("\"--name=s\", \"--limit\", \"cpus=1\"")},
        {WITH_OPTIONS("\"--name\", \"mine\", \"--limit\", \"cpus=2\", \"--observe\""),
         WITH_OPTIONS("\"--name\", \"mine\", \"--limit\", \"cpus=1\"")},
        {WITH_OPTIONS("\"--policy=/p\", \"--name=s\", \"--socket\", \"/s\""),
         WITH_OPTIONS("\"--name=s\", \"--socket\", \"/s\", \"--limit\", \"cpus=1\"")},
        {WITH_OPTIONS("\"--name\", \"--observe\""),
         WITH_OPTIONS("\"--name\", \"--observe\", \"--limit\", \"cpus=1\"")},
        {WITH_OPTIONS("\"--name=s\", \"--limit\", \"cpus=1\", \"--limit\", \"threads=9\""),
         WITH_OPTIONS("\"--name=s\", \"--limit\", \"cpus=1\"")},
        {WITH_OPTIONS("\"--limit=cpus=1\", \"--name=s\""), WITH_OPTIONS("\"--limit=cpus=1\", \"--name=s\"")},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        wrapping.options[GATE_OPTION_LIMIT] = NULL;
        assert_becomes(cases[i][0], false, cases[i][0]);
        wrapping.options[GATE_OPTION_LIMIT] = "cpus=1";
        assert_becomes(cases[i][0], false, cases[i][1]);
        assert_becomes(cases[i][1], false, cases[i][1]);
    }
}

TEST(a_command_that_is_no_server_is_not_taken_for_a_flat_file)
{
    static const char *const cases[] = {
        "{\"statusLine\":{\"type\":\"command\",\"command\":\"a\"}}",
        "{\"formatter\":{\"command\":\"a\"},\"vim_mode\":true}",
        "{}",
    };
    CLEANUP(freep) char *expected = memory_format("1:1: %s", format->missing);

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_becomes(cases[i], false, expected);
}

TEST(a_fault_in_toml_has_its_line_and_column)
{
    static const char *const cases[][2] = {
        {"model = \"x\"", "1:1: this has no [mcp_servers.NAME]"},
        {"[mcp_servers.s]\ncommand = npx", "2:11: expected a value; a string needs quotes"},
        {"[mcp_servers.s]\ncommand = \"C:\\dir\"", "2:14: this escape is unknown; write a backslash as \\\\"},
        {"[mcp_servers.s]\ncommand = \"a\n\"", "2:11: this string is not closed on its line"},
        {"[mcp_servers.s]\ncommand = \"a\"\n\"command\" = \"b\"", "3:1: this key is repeated: remove one"},
        {"[mcp_servers.s]\n[mcp_servers.s]\n", "2:1: this table is repeated: remove one"},
        {"[mcp_servers.s]\nargs = [\"a\" \"b\"]", "2:13: expected a comma or ]"},
        {"[mcp_servers.s]\nargs = \"a\"", "2:8: \"args\" must be an array"},
        {"[mcp_servers.s]\ncommand = \"a\" args = []", "2:15: expected the end of the line"},
        {"[mcp_servers.my server]", "1:17: expected ]; a name with other characters needs quotes"},
        {"[[mcp_servers]]", "1:3: expected an object, with a member for each server"},
        {"a = 1\rb = 2", "1:6: a line must end with LF or CRLF, and not with CR alone"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_becomes(cases[i][0], false, cases[i][1]);
}

TEST(deep_nesting_in_toml_is_refused)
{
    char arrays[4096] = "a=";
    char keys[4096] = "";

    memset(arrays + strlen(arrays), '[', 4000);
    assert_becomes(arrays, false, "1:515: values nest too deep");
    for (size_t i = 0; i < 4000; i++)
        keys[i] = "a."[i % 2];
    assert_becomes(keys, false, "1:1025: values nest too deep");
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

static void assert_changes_refused_or_undone(const char *const (*cases)[2], size_t count, const char *bytes)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t at = 0; cases[i][0][at]; at++) {
            CLEANUP(freep) char *text = memory_copy(cases[i][0]);

            assert_refused_or_undone(text, at);
            for (const char *byte = bytes; (text[at] = *byte); byte++)
                assert_refused_or_undone(text, strlen(text));
        }
    }
}

TEST(every_cut_and_changed_byte_is_refused_or_undone)
{
    assert_changes_refused_or_undone(pairs, ARRAY_SIZE(pairs), "\"\\/*,:[]{} \r\n1\xff");
}

TEST(every_cut_and_changed_byte_of_toml_is_refused_or_undone)
{
    assert_changes_refused_or_undone(toml_pairs, ARRAY_SIZE(toml_pairs), "\"'\\#,.=[]{} \r\n1\xff");
}

TEST(the_value_of_an_option_is_not_taken_for_the_end_of_the_options)
{
    const char *unfinished = SERVER(GATE ",\"args\":[\"run\", \"--name\", \"--\", \"a\"]");

    assert_becomes(SERVER(GATE ",\"args\":[\"run\", \"--name\", \"--\", \"--\", \"a\"]"), true,
                   SERVER("\"command\":\"a\",\"args\":[]"));
    assert_becomes(unfinished, true, unfinished);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(wrapping_is_exact_happens_once_and_is_undone, use_json),
        cmocka_unit_test_setup(the_value_of_an_option_is_not_taken_for_the_end_of_the_options, use_json),
        cmocka_unit_test_setup(wrapping_toml_is_exact_happens_once_and_is_undone, use_toml),
        cmocka_unit_test_setup(undoing_toml_keeps_what_the_user_has_added, use_toml),
        cmocka_unit_test_setup(new_options_replace_only_those_that_wrap_writes, use_json),
        cmocka_unit_test_setup(a_command_that_is_no_server_is_not_taken_for_a_flat_file, use_json),
        cmocka_unit_test_setup(a_fault_in_toml_has_its_line_and_column, use_toml),
        cmocka_unit_test_setup(deep_nesting_in_toml_is_refused, use_toml),
        cmocka_unit_test_setup(undoing_keeps_what_the_user_has_added, use_json),
        cmocka_unit_test_setup(other_entries_are_left_alone_both_ways, use_json),
        cmocka_unit_test_setup(a_fault_has_its_line_and_column, use_json),
        cmocka_unit_test_setup(deep_nesting_is_refused, use_json),
        cmocka_unit_test_setup(every_cut_and_changed_byte_is_refused_or_undone, use_json),
        cmocka_unit_test_setup(every_cut_and_changed_byte_of_toml_is_refused_or_undone, use_toml),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
