#include "policy_text.h"

TEST(an_error_gives_its_line_and_cause)
{
    static const char *const cases[][2] = {
        {" \n", "p:1: the policy is empty"},
        {"[]", "a policy must be an object, not a list"},
        {"{\n'tools':{},,\n}", "p:2: not valid JSON: expected a key"},
        {"{\r\n\r\n'defualt':\n1}", "p:3: unknown key \"defualt\"; the nearest known key is \"default\""},
        {"{'tools':{'a':{},\n'\\u0061':{}}}", "p:2: the key \"a\" is repeated; it is already on line 1"},
        {"{'version':NaN\n}", "a value is expected, at: NaN"},
        {"{\n# x\n}", "a comment starts with //"},
        {"{'resources':{'call':{'memory':null}}}", "a number or a string, not null"},
        {"{'version':2}", "\"version\" must be \"1\", not 2"},
        {"{'default':'Deny'}", "\"allow\" or \"deny\", not \"Deny\""},
        {"{'tools':{'a\\u0000b':{}}}", "\\u0000"},
        {"{'tools':{'delete_*':{}}}", "exact name"},
        {"{'tools':{'a':null}}", "\"a\" must be an object, not null"},
        {"{'tools':{'a':{'reason':'No'}}}", "\"action\": \"deny\""},
        {"{'tools':{'a':{'memory':1}}}", "it belongs in resources"},
        {"{'tools':{'a':{'rate_limit':'10/week'}}}", "10/minute"},
        {"{'tools':{'a':{'rate_limit':{'max':1,'window':0}}}}", "\"window\" must be"},
        {"{'tools':{'a':{'limits':[\n{'counter':'c','window':1}]}}}", "p:2: the key \"max\" is missing"},
        {"{'tools':{'a':{'limits':[{'max':-1}]}}}", "whole number"},
        {"{'tools':{'a':{'limits':[{'scope':[]}]}}}", "\"global\", not a list"},
        {"{'resources':{'call':{\n'proceses':1}}}",
         "p:2: unknown key \"proceses\"; the nearest known key is \"processes\""},
        {"{'resources':{'session':{\n'on_return':'kill'}}}",
         "p:2: \"on_return\" means nothing for a session"},
        {"{'helpers':['a',\n'(']}", "p:2: \"(\" is not a regular expression"},
        {"{'helpers':['']}", "empty helper"},
        {"{'resources':{'host':{'cpus':1}}}", "\"cpus\" cannot be set for the host"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

TEST(refuses_more_limits_than_a_verdict_holds)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    struct policy *policy = NULL;
    struct error error;

    buffer_add_text(&text, "{'tools':{'a':{'rate_limit':'1/day','limits':[");
    for (int i = 0; i < POLICY_MAX_CHARGES; i++)
        buffer_add_format(&text, "%s{'counter':'c','max':1,'window':1}", i ? "," : "");
    buffer_add_text(&text, "]}}}");
    assert_int_equal(parse(text.data, &policy, &error), -EINVAL);
    assert_contains(error.text, "at most 32 limits");
}

TEST(a_denial_by_rule_says_that_retrying_will_not_help)
{
    CLEANUP(policy_freep)
    struct policy *policy = parsed(
        "\xef\xbb\xbf{'default':'deny',\r\n'tools':{'a':{},'b':{'action':'deny','reason':'Not here'}}}");
    struct verdict verdict;

    policy_decide(policy, "a", (struct json){0}, &verdict);
    assert_int_equal(verdict.decision, DECISION_ALLOW);
    policy_decide(policy, "A", (struct json){0}, &verdict);
    assert_string_equal(verdict.rule, "default");
    assert_contains(verdict.reason.data,
                    "does not list this tool, and its default is deny. Retrying will not help.");
    verdict_release(&verdict);
    policy_decide(policy, "b", (struct json){0}, &verdict);
    assert_int_equal(verdict.decision, DECISION_DENY);
    assert_string_equal(verdict.rule, "tools.b.action");
    assert_string_equal(verdict.reason.data,
                        "denied b: the policy denies this tool. Not here. Retrying will not help.");
    verdict_release(&verdict);
}

TEST(a_full_counter_says_when_to_try_again)
{
    CLEANUP(policy_freep)
    struct policy *policy =
        parsed("{'tools':{'a':{'rate_limit':'5/"
               "90s','limits':[{'counter':'c','max':10,'window':60,'on_deny':'Slow down.'}]}}}");
    CLEANUP(verdict_release) struct verdict verdict;

    policy_decide(policy, "a", (struct json){0}, &verdict);
    assert_int_equal(verdict.charge_count, 2);
    assert_true(verdict.charges[0].scope == SCOPE_SESSION && verdict.charges[0].window == 90000);
    assert_true(verdict.charges[1].scope == SCOPE_GRANT && verdict.charges[1].max == 10);
    assert_string_equal(limit_rule(verdict.limits[0]), "tools.a.rate_limit");
    verdict_deny_charge(&verdict, "a", &(struct counter_denial){1, 42001});
    assert_string_equal(verdict.rule, "tools.a.limits.c");
    assert_string_equal(verdict.reason.data, "denied a: it reached its rate limit of 10 calls per minute for "
                                             "this grant (c). Slow down. Try again in 43 seconds.");
    verdict_deny_charge(&verdict, "a", &(struct counter_denial){1, 7260001});
    assert_contains(verdict.reason.data, "Try again in 2 h 2 min.");
}

TEST(a_tools_resources_replace_those_of_every_call_key_by_key)
{
    CLEANUP(policy_freep)
    struct policy *policy = parsed("{'resources':{'call':{'processes':8,'timeout':5}},'helpers':['x'],'tools'"
                                   ":{'a':{'resources':{'processes':'unlimited'}}}}");
    struct resources listed = policy_call_resources(policy, "a");

    assert_int_equal(listed.value[RESOURCE_PROCESSES], RESOURCE_UNLIMITED);
    assert_int_equal(listed.value[RESOURCE_TIMEOUT], 5000);
    assert_false(resources_has(&listed, RESOURCE_MEMORY));
    assert_int_equal(policy_call_resources(policy, "b").value[RESOURCE_PROCESSES], 8);
    assert_int_equal(policy_session_resources(policy).given, 0);
    assert_string_equal(policy_helpers(policy)[0], "x");
    assert_null(policy_helpers(policy)[1]);
}

TEST(no_policy_allows_every_call)
{
    CLEANUP(policy_freep) struct policy *policy = policy_new();
    CLEANUP(verdict_release) struct verdict verdict;

    policy_decide(policy, "a", (struct json){0}, &verdict);
    assert_int_equal(verdict.decision, DECISION_ALLOW);
    assert_int_equal(verdict.charge_count, 0);
    assert_null(*policy_helpers(policy));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_error_gives_its_line_and_cause),
        cmocka_unit_test(refuses_more_limits_than_a_verdict_holds),
        cmocka_unit_test(a_denial_by_rule_says_that_retrying_will_not_help),
        cmocka_unit_test(a_full_counter_says_when_to_try_again),
        cmocka_unit_test(a_tools_resources_replace_those_of_every_call_key_by_key),
        cmocka_unit_test(no_policy_allows_every_call),
    };

    return cmocka_run_group_tests_name("policy", tests, NULL, NULL);
}
