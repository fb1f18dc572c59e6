#include "policy_text.h"
#include "scratch.h"

#include "base/proc/accounts.h"
#include "base/proc/pod.h"
#include "base/text.h"
#include "policy/host_rules.h"

TEST(a_fence_rule_has_what_was_written)
{
    CLEANUP(policy_freep)
    struct policy *policy = parsed("fence:\n"
                                   "  - agents: all\n"
                                   "  - {agents: [claude, codex], users: root}\n"
                                   "  - {program: /opt/mcp/, as: server}\n"
                                   "  - groups: [students, 50]\n");
    const struct fence_rule *rule = policy_fence_rule(policy, 0);

    assert_true(rule->all_agents && !*rule->agents && user_selector_is_empty(&rule->who));
    rule = policy_fence_rule(policy, 1);
    assert_string_equal(rule->agents[1], "codex");
    assert_string_equal(rule->who.users[0], "root");
    assert_true(!rule->all_agents && !rule->agents[2] && !rule->who.users[1] && !*rule->who.groups);
    rule = policy_fence_rule(policy, 2);
    assert_string_equal(rule->program, "/opt/mcp/");
    assert_true(rule->as_server);
    rule = policy_fence_rule(policy, 3);
    assert_string_equal(rule->who.groups[1], "50");
    assert_false(fence_rule_names_programs(rule));
    assert_int_equal(rule->line, 5);
    assert_null(policy_fence_rule(policy, 4));
}

TEST(a_rule_that_could_not_mean_what_it_says_is_refused)
{
    static const char *const cases[][2] = {
        {"fence: []", "empty list"},
        {"fence: {agents: all}", "must be a list"},
        {"fence: [{}]", "a rule needs"},
        {"fence: [{users: []}]", "must list 1 to"},
        {"fence: [{users: ''}]", "1 to 255 bytes"},
        {"fence: [{users: }]", "a user's name or number, not null"},
        {"fence: [{users: -1}]", "a user's name or number"},
        {"fence: [{groups: 4294967295}]", "too large"},
        {"fence: [{users: 'a, b'}]", "as a list"},
        {"fence: [{agents: [all, codex]}]", "write agents: all"},
        {"fence: [{agents: all, program: /a}]", "not both"},
        {"fence: [{agents: all, as: server}]", "goes only with"},
        {"fence: [{program: /a, as: user}]", "\"agent\" or \"server\""},
        {"fence: [{program: a}]", "absolute path"},
        {"fence: [{program: /}]", "every program"},
        {"fence: [{program: /a//b}]", "doubled slash"},
        {"fence: [{program: /a/./b}]", "doubled slash"},
        {"fence: [{program: /a/..}]", "doubled slash"},
        {"fence: [{pods: {}}]", "needs \"labels\" or \"namespaces\""},
        {"fence: [{pods: all}]", "must be an object"},
        {"fence: [{pods: {labels: {}}}]", "a key for each label"},
        {"fence: [{pods: {labels: [a=b]}}]", "a key for each label"},
        {"fence: [{pods: {labels: {a: true}}}]", "in quotes"},
        {"fence: [{pods: {labels: {a: }}}]", "the label's value"},
        {"fence: [{pods: {labels: {a: 'b c'}}}]", "no pod can have the label"},
        {"fence: [{pods: {matchLabels: {a: b}}}]", "unknown key \"matchLabels\""},
        {"fence: [{pods: {namespaces: 'team-*'}}]", "no wildcard"},
        {"fence: [{pods: {namespaces: a}, users: a}]", "takes no other key"},
        {"overrides: [{namespaces: [Team], resources: {}}]", "lower-case"},
        {"overrides: [{namespaces: [a]}]", "needs \"resources\" or \"tools\""},
        {"overrides: [{resources: {}}]", "needs \"users\", \"groups\" or \"namespaces\""},
        {"overrides: [{users: a}]", "needs \"resources\" or \"tools\""},
        {"overrides: [{users: a, resources: {host: {}}}]", "holds for everyone"},
        {"overrides: [{users: a, tools: {t: {resources: {}}}}]", "\"t\" is not one"},
        {"tools: {t: {}}\noverrides: [{users: a, tools: {t: {action: allow}}}]",
         "p:2: unknown key \"action\""},
        {"resources: {user: {memory: 16}}", "at least 1MiB, with its unit"},
        {"resources: {user: {cpus: 1}}", "cannot be set for a user"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

static void assert_bound(const char *start, const char *repeated, int most, const char *cause)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    buffer_add_text(&text, start);
    for (int i = 0; i < most; i++)
        buffer_add_text(&text, repeated);
    policy_free(parsed(text.data));
    buffer_add_text(&text, repeated);
    assert_refused(text.data, cause);
}

TEST(rules_and_overrides_are_bounded)
{
    assert_bound("fence:\n", "- program: /a\n", 1024, "at most 1024 entries");
    assert_bound("fence:\n- users: a\n", "- {program: /a, users: a}\n", 60, "p:63: at most 60 rules");
    assert_bound("overrides:\n", "- {users: a, resources: {}}\n", 64, "at most 64 entries");
    assert_bound("fence:\n- program: /", "a", 249, "at most 250 bytes");
}

static void assert_gate_text(const struct policy *policy, int override, const char *expected)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(freep) char *json = requote(expected);

    policy_write_for_gate(policy, override, &text);
    assert_string_equal(text.data, json);
}

TEST(a_gate_gets_its_override_key_by_key_and_no_names)
{
    CLEANUP(policy_freep)
    struct policy *policy =
        parsed("fence: [{users: carol}]\n"
               "resources: {user: {processes: 9, threads: 8}, call: {processes: 1, threads: 2}}\n"
               "tools: {users: {serial: True, resources: {timeout: 1s}}, user: {}}\n"
               "hide: [fence, '[', '1']\n"
               "overrides:\n"
               "  - users: alice\n"
               "    resources: {call: {threads: unlimited}, session: {cpus: 2}, user: {threads: 7}}\n"
               "    tools: {user: {resources: {timeout: 2s}}}\n");

    assert_gate_text(policy, OVERRIDE_NONE,
                     "{'resources':{'call':{'processes':1,'threads':2}},"
                     "'tools':{'users':{'serial':true,'resources':{'timeout':'1s'}},'user':{}},"
                     "'hide':['fence','[','1']}");
    assert_gate_text(policy, 0,
                     "{'resources':{'call':{'processes':1,'threads':'unlimited'},'session':{'cpus':2}},"
                     "'tools':{'users':{'serial':true,'resources':{'timeout':'1s'}},"
                     "'user':{'resources':{'timeout':'2s'}}},'hide':['fence','[','1']}");
    assert_int_equal(policy_user_resources(policy, OVERRIDE_NONE).value[RESOURCE_THREADS], 8);
    assert_int_equal(policy_user_resources(policy, 0).value[RESOURCE_THREADS], 7);
    assert_int_equal(policy_user_resources(policy, 0).value[RESOURCE_PROCESSES], 9);
}

TEST(a_gate_gets_no_limit_that_an_older_one_would_refuse)
{
    CLEANUP(policy_freep)
    struct policy *policy = parsed("resources:\n"
                                   "  host: {disk_writes: 1G/hour, on_limit: wait, max_wait: 1}\n"
                                   "  session: {disk_free: 5%, on_limit: refuse}\n"
                                   "tools: {disk_free: {resources: {disk_writes: 1, threads: 2}}}\n");
    CLEANUP(policy_freep) struct policy *plain = parsed("tools: {disk_free: {}}\n");

    assert_gate_text(policy, OVERRIDE_NONE,
                     "{'resources':{'host':{},'session':{'on_limit':'refuse'}},"
                     "'tools':{'disk_free':{'resources':{'threads':2}}}}");
    assert_true(policy_differs_for_gate(policy));
    assert_false(policy_differs_for_gate(plain));
}

TEST(an_unknown_name_is_reported_and_the_others_still_match)
{
    CLEANUP(policy_freep)
    struct policy *policy = parsed("overrides:\n"
                                   "  - {users: [no-such-user, root, 77], resources: {}}\n"
                                   "  - {groups: [root, 88], resources: {}}\n");
    struct user_ids ids[2];
    struct error error;

    assert_int_equal(user_selector_resolve(policy_override_selector(policy, 0), "f", &ids[0], &error),
                     -ENOENT);
    assert_contains(error.text, "f:2: this host knows no user \"no-such-user\"");
    assert_int_equal(user_selector_resolve(policy_override_selector(policy, 1), "f", &ids[1], &error), 0);
    assert_int_equal(user_ids_find(ids, 2, 0, (gid_t[]){0}, 1), 0);
    assert_int_equal(user_ids_find(ids, 2, 77, NULL, 0), 0);
    assert_int_equal(user_ids_find(ids, 2, 5, (gid_t[]){6, 88}, 2), 1);
    assert_int_equal(user_ids_find(ids, 2, 88, (gid_t[]){77}, 1), OVERRIDE_NONE);
    user_ids_release(&ids[0]);
    user_ids_release(&ids[1]);
}

static const char *read_label(const void *pod, const char *key)
{
    for (const struct pod_label *label = pod; label->key; label++) {
        if (text_equal(label->key, key))
            return label->value;
    }
    return NULL;
}

#define SELECTS(policy, namespace, ...) \
    policy_selects_pod(policy, namespace, read_label, (struct pod_label[]){__VA_ARGS__, {0}})

TEST(a_rule_selects_a_pod_that_has_all_its_labels_and_one_of_its_namespaces)
{
    CLEANUP(policy_freep)
    struct policy *policy = parsed("fence:\n"
                                   "  - agents: all\n"
                                   "  - pods: {labels: {forkfence: on, example.com/tier: 1}}\n"
                                   "  - pods: {namespaces: [a, b]}\n"
                                   "  - pods: {namespaces: c, labels: {empty: ''}}\n");

    assert_true(SELECTS(policy, "x", {"forkfence", "on"}, {"example.com/tier", "1"}, {"more", "m"}));
    assert_false(SELECTS(policy, "x", {"forkfence", "on"}));
    assert_false(SELECTS(policy, "x", {"forkfence", "off"}, {"example.com/tier", "1"}));
    assert_true(SELECTS(policy, "b", {0}));
    assert_false(SELECTS(policy, "c", {0}));
    assert_true(SELECTS(policy, "c", {"empty", ""}));
    assert_false(SELECTS(policy, "x", {"empty", ""}));
    assert_false(SELECTS(NULL, "a", {0}));
}

TEST(a_namespace_has_the_first_override_that_names_it_and_a_uid_that_never_changes)
{
    CLEANUP(policy_freep)
    struct policy *policy = parsed("overrides:\n"
                                   "  - {users: a, resources: {}}\n"
                                   "  - {namespaces: [b, a], resources: {call: {threads: 2}}}\n"
                                   "  - {namespaces: a, resources: {}}\n");
    const char *name = NULL;

    assert_int_equal(policy_find_namespace_override(policy, pod_namespace_uid("a"), &name), 1);
    assert_string_equal(name, "a");
    assert_int_equal(policy_find_namespace_override(policy, pod_namespace_uid("c"), NULL), OVERRIDE_NONE);
    assert_gate_text(policy, 1, "{'resources':{'call':{'threads':2}}}");
    assert_int_equal(pod_namespace_uid("default"), 0xf96059e9);
}

static void assert_range_owner(uid_t uid, const char *expected)
{
    CLEANUP(freep) char *name = account_find_range_owner(scratch_path("subuid"), uid);

    assert_string_equal(name ?: "", expected);
}

TEST(a_subordinate_uid_belongs_to_the_user_whose_range_has_it)
{
    assert_range_owner(100, "");
    scratch_write("subuid", "#old:100:10\nbroken\nbroken:100\nalice:100:10\n\n1001:4294967290:100");
    assert_range_owner(99, "");
    assert_range_owner(100, "alice");
    assert_range_owner(109, "alice");
    assert_range_owner(110, "");
    assert_range_owner(4294967294, "1001");
    assert_range_owner(0, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fence_rule_has_what_was_written),
        cmocka_unit_test(a_rule_that_could_not_mean_what_it_says_is_refused),
        cmocka_unit_test(rules_and_overrides_are_bounded),
        cmocka_unit_test(a_gate_gets_its_override_key_by_key_and_no_names),
        cmocka_unit_test(a_gate_gets_no_limit_that_an_older_one_would_refuse),
        cmocka_unit_test(an_unknown_name_is_reported_and_the_others_still_match),
        cmocka_unit_test(a_rule_selects_a_pod_that_has_all_its_labels_and_one_of_its_namespaces),
        cmocka_unit_test(a_namespace_has_the_first_override_that_names_it_and_a_uid_that_never_changes),
        SCRATCH_TEST(a_subordinate_uid_belongs_to_the_user_whose_range_has_it),
    };

    return cmocka_run_group_tests_name("host_rules", tests, NULL, NULL);
}
