/* Policies as people really save and paste them. */
#include "policy_text.h"

#include "policy/document.h"

static char *warnings_of(const char *text)
{
    CLEANUP(freep) char *requoted = requote(text);
    CLEANUP(node_freep) struct node *root = NULL;
    struct error error;
    struct document document = {.name = "p", .text = requoted, .length = strlen(requoted), .error = &error};

    (void)document_parse(&document, &root);

    char *warnings = memory_copy(buffer_text(&document.warnings));

    buffer_release(&document.warnings);
    return warnings;
}

static enum decision decision_of(const struct policy *policy, const char *tool, const char *arguments)
{
    CLEANUP(verdict_release) struct verdict verdict;

    decide(policy, tool, arguments, &verdict);
    return verdict.decision;
}

TEST(json_may_have_comments_and_final_commas)
{
    CLEANUP(policy_freep)
    struct policy *policy = parsed("/* The team. */ {\r\n"
                                   "  // 'default': 'deny',\r\n"
                                   "  'hide': ['a', /* 'b', */],\r\n"
                                   "  'tools' /**/ : {'c': {'deny_if': [\r\n"
                                   "    {'path': 'args.x', 'op': 'eq', 'value': '//a/*b*/'},],},},\r\n"
                                   "} // the end");

    assert_int_equal(decision_of(policy, "a", "{}"), DECISION_DENY);
    assert_int_equal(decision_of(policy, "b", "{}"), DECISION_ALLOW);
    assert_int_equal(decision_of(policy, "c", "{'x':'//a/*b*/'}"), DECISION_DENY);
    assert_int_equal(decision_of(policy, "c", "{'x':'//a'}"), DECISION_ALLOW);
}

TEST(an_error_after_comments_has_its_own_line)
{
    assert_refused("/* 1\n2 */ {\n// 3\r\n'defualt': 1}", "p:4: unknown key");
    assert_refused("{ // 1\r/* 2\n*/ 'a' 1}", "p:3: not valid JSON: expected a colon");
    assert_refused("{\n/* 'hide': []\n}\n", "p:2: not valid JSON: this comment is never closed");
    assert_refused("{'hide': [,]}", "p:1: not valid JSON: expected a value");
    assert_refused("{'description': '\xff'}", "not valid UTF-8");
}

TEST(the_text_at_a_fault_is_cut_between_characters)
{
    assert_refused("{'a': \u201cdeny them all at onc\u201d}", "at: \u201cdeny them all at onc; column 7");
    assert_refused("{'a': \u201cdeny them all at o\u201d}", "at: \u201cdeny them all at o\u201d; column 7");
}

TEST(what_makes_yaml_of_json_is_named)
{
    static const char *const cases[][2] = {
        {"\u00a0{\n'default': 'deny'\n}\n", "p:1: column 1 has a no-break space (U+00A0) before the JSON"},
        {"\n \u200b{'default': 'deny'}", "p:2: column 2 has a zero-width space (U+200B) before the JSON"},
        {"# a\n\u00a0{}", "p:2: column 1 has a no-break space (U+00A0) before the JSON"},
        {"\n# a\n{\n// b\n'default': 'deny'}", "the # comment on line 2 makes this policy YAML"},
        {"# a\r\n{'hide': []}}", "the # comment on line 1 makes this policy YAML"},
    };
    CLEANUP(freep) char *warnings = warnings_of("# a\n{'helpers': ['/b', /* c */]}");

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
    assert_contains(warnings, "p:2: column 20 has a JSON comment that is read as text, because the # com");
}

TEST(json_that_is_valid_yaml_loads_after_a_prefix)
{
    static const char *const texts[] = {
        "# a\u00a0b\n{'default': 'deny', 'helpers': ['//c'],}",
        "# a\n{default: deny}",
        "\u2028{'default': 'deny'}",
    };

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        CLEANUP(policy_freep) struct policy *policy = parsed(texts[i]);
        CLEANUP(freep) char *warnings = warnings_of(texts[i]);

        assert_int_equal(decision_of(policy, "a", "{}"), DECISION_DENY);
        assert_null(strstr(warnings, "JSON"));
    }
}

TEST(a_refusal_names_the_pasted_character)
{
    static const char *const cases[][2] = {
        {"{\n\u00a0'hide': []}", "column 1 has a no-break space (U+00A0)"},
        {"{'description': 'é–',\u202f'hide': []}", "column 22 has a narrow no-break space (U+202F)"},
        {"{\u201chide\u201d: []}", "column 2 has a curly quote (U+201C)"},
        {"{'default': 'deny\u201d}", "column 18 has a curly quote (U+201D)"},
        {"{'hide': ['rm\u200b']}", "has a zero-width space (U+200B), so it would match nothing"},
        {"tools:\r\n  a\u00a0b: {}", "p:2: \"a\u00a0b\" has a no-break space (U+00A0)"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

TEST(any_other_that_bears_on_a_rule_draws_a_warning)
{
    static const char *const cases[][2] = {
        {"version: 1\ndescription:\u00a0Team\ndefault: deny\n", "p:2: column 13 has a no-break space"},
        {"# a \u2014 b\nhide:\n  - a\n  \u2013 b\n", "p:4: column 3 has a typographic dash"},
        {"default: 'deny\u201d\nhide: []\n", "p:1: column 15 has a curly quote"},
        {"value: rm\u00a0-rf", "p:1: column 10 has a no-break space"},
        {"value: '\u200bx'", "p:1: column 9 has a zero-width space"},
        {"{'reason': '\u00a0',\n'value': ['é', '\u2013force']}", "p:2: column 17 has a typographic dash"},
        {"{'value': '\u201cPUT\u201d'}", "p:1: column 12 has a curly quote"},
        {"{'hide': ['rm\u2060']}", "p:1: column 14 has an invisible character (U+2060)"},
        {"{'tools': {'\ufeffrm': {}}}", "p:1: column 13 has a zero-width no-break space (U+FEFF)"},
        {"{'sandboxes': {'vm': {'create': {'tool': 'new\u00a0'}}}}", "p:1: column 46 has a no-break space"},
        {"# é\r\ntools:\r\n\u00a0\u00a0a: {}", "p:3: column 1 has a no-break space"},
        {"\xef\xbb\xbfhide: [é,\u3000b]", "p:1: column 10 has a full-width space"},
        {"helpers:\n  - chrome\u2009\n", "p:2: column 11 has a typographic space"},
        {"helpers: [\u201echrome\u201c]", "p:1: column 11 has a curly quote (U+201E)"},
        {"rules: [{name: a\u00a0b}]", "p:1: column 17 has a no-break space"},
        {"description: x\n \u00a0default:\u00a0deny\n", "p:2: column 2 has a no-break space"},
        {"description:\r\n \u00a0default:\u00a0deny\r\n", "p:2: column 2 has a no-break space"},
        {"description: |\n  a\u00a0b\n  \u2003hide: [c]\n", "p:3: column 3 has a typographic space"},
        {"# note\u2028default: deny\n", "p:1: column 7 has an invisible line separator (U+2028)"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(freep) char *warnings = warnings_of(cases[i][0]);

        assert_contains(warnings, cases[i][1]);
    }
}

TEST(comments_prose_and_escapes_draw_no_warning)
{
    static const char *const texts[] = {
        "# Oui\u00a0!\ndescription: Équipe\u00a0; l\u2019été \u2014 👩\u200d💻\u00a0\n",
        "description: \u00a0a\n  \u201cb\u201d\n  \u2014\u00a0c\n",
        "tools: {a: {action: deny, reason: Non\u202f!}}",
        "{/* \u201cx\u201d */ 'description': '\u00a0', 'helpers': ['a\\u00a0b']}",
        "helpers: ['\\u200b', 日本語]",
    };

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        CLEANUP(freep) char *warnings = warnings_of(texts[i]);

        assert_string_equal(warnings, "");
        policy_free(parsed(texts[i]));
    }
}

TEST(a_rule_about_such_a_character_keeps_its_meaning)
{
    CLEANUP(policy_freep)
    struct policy *policy = parsed("all_tools: {deny_if: [{path: args.x, op: contains, value: '\u200b'}]}");

    assert_int_equal(decision_of(policy, "a", "{'x':'a\u200bb'}"), DECISION_DENY);
    assert_int_equal(decision_of(policy, "a", "{'x':'ab'}"), DECISION_ALLOW);
}

TEST(warnings_are_few_and_say_when_some_are_left_out)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    for (int i = 0; i < 1000; i++)
        buffer_add_text(&text, "- a\u00a0b\n");

    CLEANUP(freep) char *warnings = warnings_of(text.data);

    assert_contains(warnings,
                    "p:11: column 4 has a no-break space (U+00A0), and later ones are not listed\n");
    assert_null(strstr(warnings, "p:12:"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_may_have_comments_and_final_commas),
        cmocka_unit_test(an_error_after_comments_has_its_own_line),
        cmocka_unit_test(the_text_at_a_fault_is_cut_between_characters),
        cmocka_unit_test(what_makes_yaml_of_json_is_named),
        cmocka_unit_test(json_that_is_valid_yaml_loads_after_a_prefix),
        cmocka_unit_test(a_refusal_names_the_pasted_character),
        cmocka_unit_test(any_other_that_bears_on_a_rule_draws_a_warning),
        cmocka_unit_test(comments_prose_and_escapes_draw_no_warning),
        cmocka_unit_test(a_rule_about_such_a_character_keeps_its_meaning),
        cmocka_unit_test(warnings_are_few_and_say_when_some_are_left_out),
    };

    return cmocka_run_group_tests_name("document", tests, NULL, NULL);
}
