#include "policy_text.h"

#include "policy/describe.h"

/* What `require` and `deny_if` do with one condition, together. */
enum truth {
    DOUBT, /* both deny */
    HOLDS, /* only deny_if denies */
    FAILS, /* only require denies */
};

struct example {
    const char *argument;
    enum truth truth;
};

static bool allows(const struct policy *policy, const char *tool, const char *arguments)
{
    CLEANUP(verdict_release) struct verdict verdict;

    decide(policy, tool, arguments, &verdict);
    return verdict.decision == DECISION_ALLOW;
}

/* With no `path`, each example is the value of args.x; with one, all of the arguments. */
static void check(const char *path, const char *op, const char *value, const struct example *example)
{
    CLEANUP(freep)
    char *text =
        memory_format("tools:\n  r: {require: &c [{path: '%s', op: %s, value: %s}]}\n  d: {deny_if: *c}",
                      path ?: "args.x", op, value);
    CLEANUP(policy_freep) struct policy *policy = parsed(text);

    for (; example->argument; example++) {
        CLEANUP(freep) char *arguments = memory_format(path ? "%s" : "{'x':%s}", example->argument);
        enum truth truth = allows(policy, "r", arguments) * HOLDS + allows(policy, "d", arguments) * FAILS;

        if (truth != example->truth)
            fail_msg("%s %s on %s gives %d", op, value, arguments, truth);
    }
}

#define CHECK_AT(path, op, value, ...) check(path, op, value, (const struct example[]){__VA_ARGS__, {0}})
#define CHECK(...) CHECK_AT(NULL, __VA_ARGS__)

TEST(equality_doubts_another_type)
{
    CHECK("eq", "5", {"5.0", HOLDS}, {"6", FAILS}, {"'5'", DOUBT}, {"'6'", DOUBT}, {"[5]", DOUBT},
          {"null", DOUBT});
    CHECK("eq", "main", {"'m\\u0061in'", HOLDS}, {"'Main'", FAILS}, {"''", FAILS}, {"'main\\u0000x'", DOUBT},
          {"'main\\ud800'", DOUBT});
    CHECK("neq", "true", {"false", HOLDS}, {"true", FAILS}, {"'true'", DOUBT}, {"1", DOUBT});
    CHECK("neq", "null", {"1", HOLDS}, {"null", FAILS});
    CHECK("eq", "9007199254740993", {"9007199254740993", HOLDS}, {"9007199254740992", DOUBT}, {"1", FAILS});
    CHECK("in", "[a, 5]", {"'a'", HOLDS}, {"5", HOLDS}, {"'b'", FAILS}, {"6", FAILS}, {"'5'", DOUBT},
          {"{}", DOUBT});
    CHECK("not_in", "[a, null]", {"'b'", HOLDS}, {"null", FAILS}, {"['a']", DOUBT}, {"'a\\u0000'", DOUBT});
    CHECK("contains", "rm", {"'a rm b'", HOLDS}, {"['ls', 'rm']", HOLDS}, {"['rmdir']", FAILS},
          {"[['rm']]", DOUBT}, {"5", DOUBT});
}

TEST(orderings_take_only_numbers)
{
    CHECK("lt", "5", {"4.5", HOLDS}, {"5", FAILS}, {"'4'", DOUBT}, {"-1e999", DOUBT});
    CHECK("lte", "5", {"5e0", HOLDS}, {"5.1", FAILS});
    CHECK("gt", "5", {"6", HOLDS}, {"5", FAILS});
    CHECK("gte", "5", {"5", HOLDS}, {"4", FAILS}, {"true", DOUBT});
}

TEST(a_regex_is_unanchored_and_bounded)
{
    CHECK("regex", "b+c", {"'abbcd'", HOLDS}, {"'ac'", FAILS}, {"['bc']", DOUBT});
    CHECK("regex", "'^(a+)+$'", {"'aa'", HOLDS}, {"'aa\\n'", FAILS},
          {"'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!'", DOUBT});
}

TEST(a_path_is_read_as_every_server_would)
{
    CHECK_AT("args.o.kind", "neq", "1", {"{'o':{'kind':2}}", HOLDS}, {"{}", FAILS}, {"{'o':{}}", FAILS},
             {"{'o':{'kind':2,'Kind':1}}", DOUBT}, {"{'O':{'kind':2}}", DOUBT},
             {"{'o':{'\\u212aind':2}}", DOUBT}, {"{'o':{'kind\\u0000':2}}", DOUBT}, {"{'o':'{}'}", DOUBT},
             {"{'o':{'kind':2},'z':'\\ud800','Z':1}", HOLDS});
    CHECK_AT("args.größe", "eq", "1", {"{'größe':1}", HOLDS}, {"{'größe':1,'grÖße':2}", DOUBT});
    CHECK_AT("args.a.1", "eq", "1", {"{'a':[0,1]}", HOLDS}, {"{'a':[1]}", FAILS});
    CHECK_AT("args.x", "exists", "false", {"{}", HOLDS}, {"{'x':0}", FAILS}, {"{'X':0}", DOUBT},
             {"{'x':null}", DOUBT});
    CHECK_AT("args.x", "exists", "true", {"{}", FAILS}, {"{'x':''}", HOLDS});
}

TEST(url_host_in_is_not_fooled)
{
    CHECK("url_host_in", "[Api.example.com, '*.example.org', 192.0.2.1, '[2001:db8::1]']",
          {"'https://api.example.com'", HOLDS}, {"'HTTPS://API.Example.COM.:8443/a@b?c'", HOLDS},
          {"'wss://a.b.example.org/'", HOLDS}, {"'http://[2001:DB8:0::1]:80/'", HOLDS},
          {"'http://[::ffff:c000:201]/'", HOLDS}, {"'https://example.org'", FAILS},
          {"'https://badexample.org'", FAILS}, {"'https://xapi.example.com'", FAILS},
          {"'https://api.example.com.bad.test'", FAILS}, {"'https://bad.test/api.example.com'", FAILS},
          {"'https://bad.test#@api.example.com'", FAILS}, {"'https://bad.test?.example.org'", FAILS},
          {"'https://api.example.com@bad.test'", DOUBT}, {"'https://api.example.com:1@bad.test'", DOUBT},
          {"'https://bad.test\\\\@api.example.com'", DOUBT}, {"'https://bad.test\\\\.example.org'", DOUBT},
          {"'https://api.example.com..'", DOUBT}, {"'https://api%2eexample.com'", DOUBT},
          {"'https://api\\u3002example.com'", DOUBT}, {"'https://api.exam\\tple.com'", DOUBT},
          {"'https:///api.example.com'", DOUBT}, {"'api.example.com'", DOUBT},
          {"'https://api.example.com/ https://bad.test'", DOUBT}, {"'file://api.example.com/etc'", DOUBT},
          {"'http://3221225985/'", DOUBT}, {"'http://0xc0000201/'", DOUBT}, {"'http://192.0.02.1/'", DOUBT});
}

TEST(path_under_is_not_fooled)
{
    CHECK("path_under", "/srv/work/", {"'/srv/work'", HOLDS}, {"'//srv/./work/a/../..b'", HOLDS},
          {"'/../srv/x/../work/...'", HOLDS}, {"'/srv/work/..'", FAILS},
          {"'/srv/work/a/../../../etc'", FAILS}, {"'/srv/workshop'", FAILS}, {"'srv/work'", DOUBT},
          {"'~/a'", DOUBT}, {"'/srv/work/..\\\\a'", DOUBT}, {"'/srv/work/..\\u0000/a'", DOUBT});
    CHECK("path_under", "[/a, /]", {"'/b'", HOLDS});
}

TEST(what_a_server_trims_converts_or_inherits_is_in_doubt)
{
    CHECK("path_under", "/srv/work", {"'/srv/work/.. '", DOUBT}, {"'/srv/work/..\\n'", DOUBT},
          {"'/srv/work/..\\u00a0'", DOUBT}, {"'/srv/work\\ufeff'", DOUBT},
          {"'/srv/work/a b/\\u00e0'", HOLDS});
    CHECK("url_host_in", "a.test", {"'http://a.test/\\u2028http://b.test'", DOUBT},
          {"'http://a.test/\\u00e0'", HOLDS});
    CHECK("in", "[0, 5, root]", {"'05'", DOUBT}, {"'+5'", DOUBT}, {"'06'", FAILS}, {"'alice'", FAILS});
    CHECK("contains", "admin", {"'[\\u0022\\\\u0061dmin\\u0022]'", DOUBT}, {"'[1, 2]'", FAILS});
    CHECK_AT("args.force", "eq", "true", {"{'__proto__':{'force':true}}", DOUBT},
             {"{'__proto__':{},'force':false}", FAILS});
}

TEST(intercept_reads_a_number_in_a_string_for_equality_only)
{
    CLEANUP(policy_freep)
    struct policy *policy =
        parsed("tools:\n  eq: {rules: [{name: n, conditions: [{path: args.x, op: eq, value: 5}]}]}\n"
               "  out: {rules: [{name: n, conditions: [{path: args.x, op: not_in, value: ['5']}]}]}\n"
               "  lt: {rules: [{name: n, conditions: [{path: args.x, op: lt, value: 9}]}]}");

    assert_true(allows(policy, "eq", "{'x':'5'}"));
    assert_false(allows(policy, "eq", "{'x':'6'}"));
    assert_false(allows(policy, "out", "{'x':5}"));
    assert_true(allows(policy, "out", "{'x':6}"));
    assert_false(allows(policy, "lt", "{'x':'5'}"));
}

TEST(rules_apply_in_order_and_the_first_denial_wins)
{
    static const char *const cases[][3] = {
        {"secret", "{}", "hide"},
        {"other", "{}", "default"},
        {"a", "{'p':1,'q':1,'r':1}", "tools.a.deny_if.0"},
        {"a", "{'p':1,'q':2,'r':1}", "all_tools.deny_if.0"},
        {"a", "{'p':'1'}", "tools.a.deny_if.0"},
        {"a", "{'big':1}", "all_tools.limits.c"},
        {"a", "{'big':true,'n':-1}", "all_tools.limits.c"},
        {"a", "{'big':true}", "all_tools.limits.c"},
    };
    CLEANUP(policy_freep)
    struct policy *policy = parsed(
        "default: deny\nhide: [secret]\nall_tools:\n  deny_if: [{path: args.r, op: exists, value: true}]\n"
        "  limits: [{counter: c, max: 2.5, window: day, increment_from: args.n, when: [{path: args.big, op: "
        "eq, value: true}]}]\n"
        "tools:\n  secret: {}\n  a:\n    action: require_approval\n    approval_timeout: 2s\n"
        "    deny_if: [{conditions: [{path: args.p, op: eq, value: 1}, {path: args.q, op: eq, value: 1}]}]");
    struct verdict verdict;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        decide(policy, cases[i][0], cases[i][1], &verdict);
        assert_int_equal(verdict.decision, DECISION_DENY);
        assert_string_equal(verdict.rule, cases[i][2]);
        verdict_release(&verdict);
    }
    decide(policy, "a", "{'p':1}", &verdict);
    assert_true(verdict.decision == DECISION_HOLD && verdict.approval_timeout == 2000 &&
                !verdict.charge_count);
    decide(policy, "a", "{'big':true,'n':0.5}", &verdict);
    assert_true(verdict.charge_count == 1 && verdict.charges[0].amount == 0.5 &&
                verdict.charges[0].refundable);
}

TEST(an_approval_rule_holds_the_calls_that_match_it_unless_another_denies)
{
    static const struct {
        const char *tool;
        const char *arguments;
        enum decision decision;
        const char *rule;
        int64_t timeout;
    } cases[] = {
        {"drop", "{}", DECISION_HOLD, "tools.drop.rules.ask", 600000},
        {"drop", "{'live':true}", DECISION_HOLD, "tools.drop.rules.ask", 600000},
        {"pay", "{'n':100}", DECISION_ALLOW, "", 0},
        {"pay", "{'n':101}", DECISION_HOLD, "tools.pay.rules.large", 300000},
        {"pay", "{'n':1001}", DECISION_DENY, "tools.pay.rules.cap", 0},
        {"pay", "{'n':'101'}", DECISION_DENY, "tools.pay.rules.large", 0},
        {"other", "{}", DECISION_ALLOW, "", 0},
        {"other", "{'live':true}", DECISION_HOLD, "all_tools.rules.live", 30000},
    };
    CLEANUP(policy_freep)
    struct policy *policy = parsed(
        "tools:\n"
        "  drop: {rules: [{name: ask, action: require_approval, approval_timeout: 10m}]}\n"
        "  pay:\n    rules:\n"
        "    - {name: large, action: require_approval, conditions: [{path: args.n, op: gt, value: 100}]}\n"
        "    - {name: cap, conditions: [{path: args.n, op: lte, value: 1000}]}\n"
        "all_tools:\n  rules:\n"
        "  - {name: live, action: require_approval, approval_timeout: 30,\n"
        "     conditions: [{path: args.live, op: eq, value: true}]}");

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(verdict_release) struct verdict verdict;

        decide(policy, cases[i].tool, cases[i].arguments, &verdict);
        assert_int_equal(verdict.decision, cases[i].decision);
        assert_string_equal(verdict.rule ?: "", cases[i].rule);
        assert_int_equal(verdict.approval_timeout, cases[i].timeout);
    }
    assert_string_equal(policy_tool_action(policy, "drop"), "require_approval");
    assert_string_equal(policy_tool_action(policy, "pay"), "allow");
}

TEST(a_bad_rule_is_refused_with_its_line_and_cause)
{
    static const char *const cases[][2] = {
        {"require: [{path: args.x, op: lte}]", "p:3: the key \"value\" is missing"},
        {"require: [{path: x, op: eq, value: 1}]", "a path must be like"},
        {"require: [{path: 'args.x[0]', op: eq, value: 1}]", "a path must be like"},
        {"require: [{path: args.x, op: regexp, value: a}]", "nearest known one is \"regex\""},
        {"require: [{path: args.x, op: regex, value: '('}]", "not a regular expression"},
        {"require: [{path: args.x, op: in, value: a}]", "must be a list"},
        {"require: [{path: args.x, op: lt, value: '1'}]", "must be a number"},
        {"require: [{path: args.x, op: exists, value: no}]", "true or false"},
        {"require: [{path: args.x, op: url_host_in, value: ['https://a.test']}]", "no scheme"},
        {"deny_if: [{conditions: []}]", "at least one condition"},
        {"approval_timeout: 5", "require_approval"},
        {"rules: [{name: n, action: deny, approval_timeout: 5}]", "needs \"action\": \"require_approval\""},
        {"rules: [{name: n, action: require_approval, approval_timeout: 0}]", "a duration"},
        {"rules: [{name: n, action: require_approval, rate_limit: 1/day}]", "only arguments"},
        {"rules: [{name: n, action: require_approval, conditions: [{path: state.a.c, op: lt, value: 1}]}]",
         "only arguments"},
        {"{}\napprovals: {}", "p:4: forkfence has no \"approvals\" section"},
        {"rules: [{name: '', action: deny}]", "a short name"},
        {"rules: [{name: n}]", "exactly one of"},
        {"rules: [{name: n, action: deny, rate_limit: 1/day}]", "exactly one of"},
        {"rules: [{name: n, rate_limit: 1/day, state: {counter: c, window: day}}]", "exactly one of"},
        {"rules: [{name: n, rate_limit: 0/hour}]", "1 or more"},
        {"rules: [{name: n, rate_limit: 5/week}]", "1 or more"},
        {"rules: [{name: n, rate_limit: 1/day}, {name: m, rate_limit: 2/day}]", "already defined"},
        {"rules: [{name: n, conditions: [{path: state.a.c, op: lt, value: 1}]}]", "defines state.a.c"},
        {"rules: [{name: n, conditions: [{path: state.a.c, op: gt, value: 1}]}]", "for a counter"},
        {"rules: [{name: n, conditions: [], state: 1}]", "must be an object"},
        {"deny_if: [{path: 'args.x ', op: eq, value: 1}]", "a space at one end"},
        {"{}\n  \u00a0b: {}", "no-break"},
        {"deny_if: [{path: args.x, op: eq, value: \u201cPUT\u201d}]", "curly quotes"},
        {"rules:", "must be a list, such as []"},
        {"action: Deny", "not \"Deny\""},
        {"action: deny\n\treason: x", "tab"},
        {"action: deny\n    action: allow", "p:4: the key \"action\" is repeated"},
        {"<<: {action: deny, action: allow}", "is repeated"},
        {"reason: !x y", "tag"},
        {"reason: 'a\\0'", "\\u0000"},
        {"reason: \xff", "p:3: not valid YAML"},
        {"limits: &x [*x]", "the alias *x"},
        {"{}\n---\n{}", "p:4: a second document"},
        {"{}\n  '*': {}\nall_tools: {}", "keep one of them"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(freep) char *text = memory_format("tools:\n  a:\n    %s\n", cases[i][0]);

        assert_refused(text, cases[i][1]);
    }
    assert_refused("# nothing\n", "empty");
    assert_refused("version: 1\ntools:\n", "p:2: \"tools\" must be an object");
}

TEST(an_alias_bomb_and_deep_nesting_are_refused)
{
    CLEANUP(buffer_release) struct buffer bomb = {0};
    CLEANUP(buffer_release) struct buffer deep = {0};

    buffer_add_text(&bomb, "a0: &a0 [x]\n");
    for (int i = 0; i < 28; i++)
        buffer_add_format(&bomb, "a%d: &a%d [*a%d, *a%d, *a%d]\n", i + 1, i + 1, i, i, i);
    assert_refused(bomb.data, "aliases make the policy too large");
    buffer_add_text(&deep, "a: ");
    while (deep.length < 1 << 20)
        buffer_add_text(&deep, "[");
    assert_refused(deep.data, "nested too deeply");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equality_doubts_another_type),
        cmocka_unit_test(orderings_take_only_numbers),
        cmocka_unit_test(a_regex_is_unanchored_and_bounded),
        cmocka_unit_test(a_path_is_read_as_every_server_would),
        cmocka_unit_test(url_host_in_is_not_fooled),
        cmocka_unit_test(path_under_is_not_fooled),
        cmocka_unit_test(what_a_server_trims_converts_or_inherits_is_in_doubt),
        cmocka_unit_test(intercept_reads_a_number_in_a_string_for_equality_only),
        cmocka_unit_test(rules_apply_in_order_and_the_first_denial_wins),
        cmocka_unit_test(an_approval_rule_holds_the_calls_that_match_it_unless_another_denies),
        cmocka_unit_test(a_bad_rule_is_refused_with_its_line_and_cause),
        cmocka_unit_test(an_alias_bomb_and_deep_nesting_are_refused),
    };

    return cmocka_run_group_tests_name("condition", tests, NULL, NULL);
}
