#include "policy_text.h"

#include "sandbox/parse_reply.h"

#define KIND(members) "{'sandboxes':{'vm':{" members "}}}"
#define CREATE "'create':{'tool':'t','args':{'action':'new'},'id':'result.vm.id'}"
#define DESTROY "'destroy':{'tool':'t','args':{'action':'rm','force':true,'wait':0},'id':'args.vm.id'}"

static struct json span(const char *text)
{
    return (struct json){text, strlen(text)};
}

TEST(a_kind_that_could_not_work_is_refused)
{
    assert_refused(KIND(DESTROY), "\"create\" is missing");
    assert_refused(KIND("'create':{'tool':'t'}"), "needs \"id\" or \"id_pattern\"");
    assert_refused(KIND("'create':{'tool':'t','id':'args.id'}"), "result.sandbox_id");
    assert_refused(KIND(CREATE ",'ttl':'1h'"), "need \"destroy\"");
    assert_refused(KIND(CREATE ",'maxlive':1"), "\"max_live\"");
    assert_refused(KIND(CREATE ",'destroy':{'tool':'t','args':{'id':1},'id':'args.id'}"), "holds the id");
}

TEST(a_doubtful_call_takes_a_slot_and_frees_none)
{
    CLEANUP(policy_freep) struct policy *policy = parsed(KIND(CREATE "," DESTROY));
    const struct sandbox_kind *kind = policy_sandbox(policy, 0);

    assert_null(sandbox_created_by(kind, "t", span("{\"action\":\"list\"}")));
    assert_non_null(sandbox_created_by(kind, "t", span("{\"Action\":\"new\"}")));
    assert_non_null(sandbox_created_by(kind, "t", span("{\"action\":[\"new\"]}")));
    assert_null(sandbox_destroyed_by(kind, "t",
                                     span("{\"action\":\"rm\",\"force\":1,\"wait\":0,\"vm\":{\"id\":1}}")));
}

TEST(an_id_stays_one_string_in_the_call_that_destroys_it)
{
    CLEANUP(policy_freep) struct policy *policy = parsed(KIND(CREATE "," DESTROY));
    CLEANUP(buffer_release) struct buffer arguments = {0};
    const char *id = "a\",\"all\":true,\n\"b";

    sandbox_add_arguments(policy_sandbox(policy, 0), id, true, &arguments);

    CLEANUP(freep) char *read = sandbox_destroyed_by(policy_sandbox(policy, 0), "t", span(arguments.data));

    assert_string_equal(read, id);
}

TEST(a_result_gives_its_id_and_whether_it_failed)
{
    static const struct {
        const char *result;
        const char *id;
        bool failed;
    } cases[] = {
        {"{'structuredContent':{'vm':{'id':'a'}},'content':[{'text':'{\\'vm\\':{\\'id\\':2}}'}]}", "a",
         false},
        {"{'content':[{},{'text':'[ok] { ```{\\'vm\\':{\\'id\\':9007199254740993}}```'}]}",
         "9007199254740993", false},
        {"{'content':[{'text':'{\\'success\\':false}'}]}", NULL, true},
        {"{'structuredContent':{'vm':{'id':'a\\u0000b'}}}", NULL, false},
        {"{'resultType':'input_required'}", NULL, true},
        {"{'content':[{'text':'{['},7]}", NULL, false},
    };
    CLEANUP(policy_freep) struct policy *policy = parsed(KIND(CREATE));

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(freep) char *text = requote(cases[i].result);
        CLEANUP(sandbox_reply_release) struct sandbox_reply report;
        struct reply reply = {.result = span(text)};

        reply_read_result(&reply);
        sandbox_reply_read(&reply, policy_sandbox(policy, 0)->creates, &report);
        assert_string_equal(report.id ?: "-", cases[i].id ?: "-");
        assert_int_equal(report.failed, cases[i].failed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kind_that_could_not_work_is_refused),
        cmocka_unit_test(a_doubtful_call_takes_a_slot_and_frees_none),
        cmocka_unit_test(an_id_stays_one_string_in_the_call_that_destroys_it),
        cmocka_unit_test(a_result_gives_its_id_and_whether_it_failed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
