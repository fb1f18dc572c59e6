#include "mcp/tool_class.h"
#include "unit.h"

#define TAKES(parameter) ",\"inputSchema\":{\"properties\":{\"x\":{},\"" parameter "\":{}}}"
#define HINT(hint) ",\"annotations\":{" hint "}"

struct example {
    const char *name;
    const char *rest;
    const char *expected;
};

static void check(const struct example *examples, size_t count)
{
    for (const struct example *example = examples; example < examples + count; example++) {
        CLEANUP(freep) char *tool = memory_format("{\"name\":\"%s\"%s}", example->name, example->rest);
        struct tool_guess guess = tool_class_guess((struct json){tool, strlen(tool)});
        CLEANUP(freep)
        char *got = memory_format("%s %s", tool_class_name(guess.class), tool_risk_name(guess.risk));

        if (strcmp(got, example->expected) != 0 || !guess.why[0])
            fail_msg("%s is %s (%s), not %s", tool, got, guess.why, example->expected);
    }
}

TEST(the_verb_of_a_name_decides_in_any_spelling)
{
    static const struct example examples[] = {
        {"read_file", "", "Read low"},
        {"listURLs", "", "Read low"},
        {"S3DeleteObject", "", "Destructive high"},
        {"GITHUB.CREATE-ISSUE", "", "Write medium"},
        {"start_process", "", "Execute high"},
        {"sandboxes_agents_runs_events_stream", "", "Read low"},
        {"get_run", "", "Read low"},
        {"get_deleted_items", "", "Read low"},
        {"get_or_create", "", "Write medium"},
        {"search_replace", "", "Write medium"},
        {"find_delete", "", "Destructive high"},
        {"dropbox_search", "", "Read low"},
        {"frobnicateaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", "", "Write medium"},
        {"", "", "Write medium"},
    };

    check(examples, ARRAY_SIZE(examples));
}

TEST(an_annotation_never_lowers_a_class)
{
    static const struct example examples[] = {
        {"weather", HINT("\"readOnlyHint\":true"), "Read low"},
        {"weather", HINT("\"readOnlyHint\":\"true\""), "Write medium"},
        {"delete_file", HINT("\"readOnlyHint\":true"), "Destructive high"},
        {"get_info", HINT("\"readOnlyHint\":true") TAKES("command"), "Execute critical"},
        {"get_next", HINT("\"readOnlyHint\":false"), "Write medium"},
        {"write_file", HINT("\"destructiveHint\":true"), "Destructive high"},
        {"run_tests", HINT("\"destructiveHint\":true"), "Execute high"},
    };

    check(examples, ARRAY_SIZE(examples));
}

TEST(parameters_and_subjects_raise_the_risk)
{
    static const struct example examples[] = {
        {"fetch", TAKES("baseUrl"), "Read medium"},
        {"gzip", ",\"inputSchema\":{\"properties\":{\"data\":{\"format\":\"uri\"}}}", "Write high"},
        {"get_output", TAKES("command_id"), "Read low"},
        {"get_country", TAKES("code"), "Read low"},
        {"run_python", TAKES("code"), "Execute critical"},
        {"sandbox_credentials_request", TAKES("url"), "Write high"},
        {"create_refund", "", "Write high"},
        {"remove", TAKES("recursive"), "Destructive critical"},
        {"list_all", ",\"inputSchema\":{\"properties\":7},\"annotations\":[]", "Read low"},
    };

    check(examples, ARRAY_SIZE(examples));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_verb_of_a_name_decides_in_any_spelling),
        cmocka_unit_test(an_annotation_never_lowers_a_class),
        cmocka_unit_test(parameters_and_subjects_raise_the_risk),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
