/* The texts in this file have ' for ". */
#include "policy_text.h"

#include "mcp/progress_sequence.h"

static struct progress_sequence sequence;

static int reset(void **state)
{
    (void)state;
    sequence = (struct progress_sequence){0};
    return 0;
}

/* `expected` is NULL if nothing is to be written. */
static void assert_written(bool has_written, const struct buffer *out, const char *expected)
{
    CLEANUP(freep) char *text = requote(expected ?: "");

    assert_int_equal(has_written, expected != NULL);
    assert_string_equal(buffer_text(out), text);
}

static void assert_own(const char *expected)
{
    CLEANUP(buffer_release) struct buffer out = {0};

    assert_written(progress_sequence_add_own(&sequence, json_from_text("7"), "w", &out), &out, expected);
}

static void assert_followed(const char *params, const char *expected)
{
    CLEANUP(buffer_release) struct buffer out = {0};
    CLEANUP(freep) char *text = requote(params);

    assert_written(progress_sequence_follow(&sequence, json_from_text(text), &out), &out, expected);
}

TEST(the_gate_stays_just_above_the_server_and_repeats_its_total)
{
    assert_own("{'progressToken':7,'progress':1e-09,'message':'w'}");
    assert_followed("{'progress':3,'total':4}", NULL);
    assert_own("{'progressToken':7,'progress':3.000000001,'total':4,'message':'w'}");
    assert_own("{'progressToken':7,'progress':3.000000002,'total':4,'message':'w'}");
    assert_followed("{'progress':4,'total':4}", NULL);
    assert_own("{'progressToken':7,'progress':4.000000001,'message':'w'}");
}

TEST(a_value_of_the_server_that_is_not_above_the_gates_is_raised)
{
    assert_own("{'progressToken':7,'progress':1e-09,'message':'w'}");
    assert_followed("{'progress':0, 'total':2,'x':[]}", "{'progress':2e-09, 'total':2,'x':[]}");
    assert_followed("{'progress':2e-09}", "{'progress':3e-09}");
    assert_followed("{'progress':1}", NULL);
}

TEST(the_servers_own_sequence_is_left_as_it_is)
{
    assert_followed("{'progress':0}", NULL);
    assert_followed("{'progress':5}", NULL);
    assert_followed("{'progress':5}", NULL);
    assert_own("{'progressToken':7,'progress':5.000000001,'message':'w'}");
    assert_followed("{'progress':6}", NULL);
    assert_followed("{'progress':2}", NULL);
}

TEST(a_large_value_still_rises_and_the_largest_is_not_passed)
{
    assert_followed("{'progress':50000000000}", NULL);
    assert_own("{'progressToken':7,'progress':50000000000.005,'message':'w'}");
    assert_followed("{'progress':1.7976931348623157e308}", NULL);
    assert_own(NULL);
}

TEST(what_is_no_number_changes_nothing)
{
    static const char *const texts[] = {
        "", "[]", "{}", "{'progress':'1'}", "{'progress':1x}", "{'progress':1e999}"};

    assert_own("{'progressToken':7,'progress':1e-09,'message':'w'}");
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        assert_followed(texts[i], NULL);
    assert_own("{'progressToken':7,'progress':2e-09,'message':'w'}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_gate_stays_just_above_the_server_and_repeats_its_total, reset),
        cmocka_unit_test_setup(a_value_of_the_server_that_is_not_above_the_gates_is_raised, reset),
        cmocka_unit_test_setup(the_servers_own_sequence_is_left_as_it_is, reset),
        cmocka_unit_test_setup(a_large_value_still_rises_and_the_largest_is_not_passed, reset),
        cmocka_unit_test_setup(what_is_no_number_changes_nothing, reset),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
