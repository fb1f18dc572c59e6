#include "unit.h"

#include "daemon/rules/env_match.h"
#include "mcp/traceparent.h"

#define TRACE "0af7651916cd43dd8448eb211c80319c"
#define SPAN "b7ad6b7169203331"
#define VALID "00-" TRACE "-" SPAN "-01"

TEST(a_valid_traceparent_is_kept_as_it_is)
{
    struct traceparent parent = {0};

    assert_null(traceparent_text(&parent));
    assert_true(traceparent_read(&parent, VALID));
    assert_string_equal(traceparent_text(&parent), VALID);
}

TEST(a_later_version_is_read_as_far_as_version_00_goes)
{
    struct traceparent parent = {0};

    assert_true(traceparent_read(&parent, "cc-" TRACE "-" SPAN "-01-more"));
    assert_string_equal(parent.text + TRACE_ID_OFFSET, TRACE "-" SPAN "-01");
    assert_false(traceparent_read(&parent, "cc-" TRACE "-" SPAN "-01.more"));
}

TEST(an_invalid_traceparent_leaves_the_earlier_one)
{
    static const char *const invalid[] = {
        NULL,
        ("ff-" TRACE "-" SPAN "-01"),
        ("00-00000000000000000000000000000000-" SPAN "-01"),
        ("00-" TRACE "-0000000000000000-01"),
        ("00-" TRACE "-B7AD6B7169203331-01"),
        ("00-" TRACE "0-" SPAN "-01"),
        ("00_" TRACE "-" SPAN "-01"),
        (VALID "-more"),
        (VALID "0"),
        (VALID "\n"),
    };
    struct traceparent parent = {VALID};

    for (size_t i = 0; i < ARRAY_SIZE(invalid); i++)
        assert_false(traceparent_read(&parent, invalid[i]));
    for (size_t length = 0; length < strlen(VALID); length++) {
        CLEANUP(freep) char *cut = memory_copy_n(VALID, length);

        assert_false(traceparent_read(&parent, cut));
    }
    assert_string_equal(parent.text, VALID);
}

TEST(in_json_only_a_string_counts)
{
    struct traceparent parent = {0};

    assert_false(traceparent_read_json(&parent, (struct json){0}));
    assert_false(traceparent_read_json(&parent, json_from_text("[\"" VALID "\"]")));
    assert_false(traceparent_read_json(&parent, json_from_text("\"" VALID "\\u0000more\"")));
    assert_true(traceparent_read_json(&parent, json_from_text("\"\\u00300-" TRACE "-" SPAN "-01\"")));
    assert_string_equal(parent.text, VALID);
}

TEST(a_variable_is_found_only_by_its_whole_name)
{
    static const char variables[] = "TRACEPARENT=cut\0TRACEPARENTS=a\0B=TRACEPARENT=b\0TRACEPARENT=" VALID;
    CLEANUP(exec_env_release) struct exec_env exec_env = {0};

    assert_null(exec_env_get(&exec_env, TRACEPARENT_VARIABLE));
    exec_env_read(&exec_env, variables, sizeof(variables), sizeof(variables), true);
    assert_string_equal(exec_env_get(&exec_env, TRACEPARENT_VARIABLE), VALID);
    assert_null(exec_env_get(&exec_env, "TRACE"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_valid_traceparent_is_kept_as_it_is),
        cmocka_unit_test(a_later_version_is_read_as_far_as_version_00_goes),
        cmocka_unit_test(an_invalid_traceparent_leaves_the_earlier_one),
        cmocka_unit_test(in_json_only_a_string_counts),
        cmocka_unit_test(a_variable_is_found_only_by_its_whole_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
