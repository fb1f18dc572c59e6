/* The lines in this file have ' for ". */
#include "policy_text.h"

#include "protocol/fields.h"
#include "protocol/messages.h"

#define CALL "'n':7,'request_id':'1','tool':'t','rule':'r','waited':true,'traceparent':'p'"
#define POLICY \
    "'cpus':true,'resources':{'processes':0,'memory':-1},'helpers':['h'],'path':'/p','digest':'d'," \
    "'inode':'i','view':'v'"
#define OPENING "'v':1,'name':'s','grant':'g','command':['a','b'],'observe':true," POLICY ",'reloads':true"
#define AGENT \
    "'agent':{'program':'p','resources':{'threads':2},'programs':{'git':{'timeout':5},'ls':{}}," \
    "'through':['sh']}"

/* A line for each op, with every member that it has. */
// NOLINTBEGIN(bugprone-suspicious-missing-comma)
static const char *const full_lines[OP_COUNT] = {
    [OP_ADMIT] =
        "{'op':'admit','party':2,'grant':'g'," CALL ",'hold':'h','turn':'own','resources':{'cpus':500},"
        "'charges':[{'counter':'c','scope':'grant','window':1000,'max':2.5,'amount':1,'ceiling':true,"
        "'calendar':true,'below':true,'refundable':true,'has_lower_max':true,'rule':'r'}],"
        "'sandboxes':[{'kind':'vm','ceiling':true,'max_live':0}],'words':['w'],'at':9,'again':true,"
        "'can_wait':true,'waited_ms':3}",
    [OP_END] = "{'op':'end','n':7,'outcome':'ok','latency_us':3,'at':4,'calm':true}",
    [OP_LOAN_USED] = "{'op':'loan_used'}",
    [OP_LOAN] = "{'op':'loan','n':7,'activity':3,'calls':10,'until_ms':9}",
    [OP_IDLE] = "{'op':'idle','timeout_ms':0,'observed':true}",
    [OP_DENY] = "{'op':'deny'," CALL "}",
    [OP_OPEN] = "{'op':'open'," OPENING "}",
    [OP_RESUME] = "{'op':'resume'," OPENING ",'session':'id'," AGENT ",'calls':[1,2]}",
    [OP_SHARE] = "{'op':'share','sessions':5}",
    [OP_ENROL] = "{'op':'enrol','n':7}",
    [OP_AGENT] = "{'op':'agent'," AGENT "}",
    [OP_ATTACH] = "{'op':'seize','resources':{'threads':1},'kill_calls':true,'tap':{}}",
    [OP_JOIN] = "{'op':'join'}",
    [OP_HOOK] = "{'op':'hook'}",
    [OP_FIND_SERVER] = "{'op':'find_server','port':80,'sockets':[1,2]}",
    [OP_REMOTE] = "{'op':'remote'}",
    [OP_READY] = "{'op':'ready'}",
    [OP_SYNCED] = "{'op':'synced'}",
    [OP_HOLD] = "{'op':'hold'," CALL ",'arguments':'{}','truncated':true,'timeout_ms':1,'waited_ms':2}",
    [OP_WITHDRAW] = "{'op':'withdraw','n':7,'outcome':'timeout'}",
    [OP_SANDBOX] =
        "{'op':'sandbox','n':7,'what':'created','kind':'vm','ceiling':true,'id':'i','numeric':true,"
        "'params':'p','ttl_ms':1,'ends':true,'reason':'r','error':'e','one_per_session':true,"
        "'idle_ttl_ms':2,'time_window_ms':3}",
    [OP_DUE] = "{'op':'due','sandboxes':[{'kind':'vm','ceiling':false,'one_per_session':true,'max_time_ms':1,"
               "'failed_if':'y','gone_if':'x'}],'ending':true,"
               "'eager':true,'bequeaths':true,'meta':'m','pipe':'input',"
               "'called':true,'names':['a'],'names_all':true}",
    [OP_TOOL] = "{'op':'tool','tool':'t','for':'g','listed':true,'class':'c','risk':'r','guess':'w',"
                "'action':'a','rules':'x','resources':{'on_limit':1},'sandbox_limits':'l'}",
    [OP_QUEUED] = "{'op':'queued','n':7,'cancelled':true,'tool':'t','for':'g','waited_ms':3}",
    [OP_TOLD] = "{'op':'told','n':7,'text':'t','for':'g','note':true,'written':true}",
    [OP_PROPOSE] = "{'op':'propose','reload':2,'refusal':'r','bad_file':true," POLICY ",'call':{'threads':1},"
                   "'loosest_call':{'threads':2},'unenforced':'u'}",
    [OP_SWITCHED] = "{'op':'switched','reload':2}",
    [OP_RELOAD] = "{'op':'reload','id':'i'}",
    [OP_REREAD] = "{'op':'reread','reload':2}",
    [OP_SWITCH] = "{'op':'switch','reload':2,'accepted':true}",
    [OP_LEAVE] = "{'op':'leave','party':1,'grant':'g','reason':'idle'}",
    [OP_CLOSE] = "{'op':'close','grace_ms':0,'reason':'evicted'}",
    [OP_LIST] = "{'op':'list'}",
    [OP_STOPS] = "{'op':'stops'}",
    [OP_EVENTS] = "{'op':'events','follow':true}",
    [OP_KILL] = "{'op':'kill','id':'i','container':true}",
    [OP_SANDBOXES] = "{'op':'sandboxes'}",
    [OP_CONDEMN] = "{'op':'condemn','id':'i'}",
    [OP_FORGET] = "{'op':'forget','id':'i'}",
    [OP_APPROVALS] = "{'op':'approvals'}",
    [OP_DECIDE] = "{'op':'decide','allow':true,'reason':'r','id':'i'}",
    [OP_DASHBOARD] = "{'op':'dashboard','control':true}",
    [OP_REPORT] = "{'op':'report','since':1,'until':2,'by':'user'}",
    [OP_VERDICT] = "{'op':'verdict','n':7,'reason':'r','sandbox':0,'charge':1,'retry_after':-1,"
                   "'wait':'w','calm':true,'pulse':0,'allow':true}",
    [OP_FATE] = "{'op':'fate','n':7,'notes':['a','b'],'stopped':'s'}",
    [OP_OPENED] = "{'op':'opened','session':'id','mechanism':'none','watched':true,'ceiling':true,"
                  "'full_ledger':true,'takes_reports':true}",
    [OP_SHARED] = "{'op':'shared','address':'@a'}",
    [OP_ENROLLED] = "{'op':'enrolled'}",
    [OP_ATTACHED] = "{'op':'seized'}",
    [OP_READY_ANSWER] = "{'op':'ready','pulse_at':0}",
    [OP_HELD] = "{'op':'held','n':7,'reason':'r','approval':{'op':'approval','id':'i'}}",
    [OP_WITHDRAWN] = "{'op':'withdrawn','n':7}",
    [OP_NOTED] = "{'op':'noted'}",
    [OP_ORDERS] =
        "{'op':'orders','wants':'output','orders':[{'kind':'vm','ceiling':true,'id':'i',"
        "'numeric':true,'params':'p','one_per_session':true,'reason':'ttl'}],'unread':true,'next_ms':0,"
        "'warnings':[{'kind':'vm','id':'i','reason':'ttl','in_ms':1,'one_per_session':true}]}",
    [OP_LEFT] = "{'op':'left'}",
    [OP_CLOSED] = "{'op':'closed','left_sandboxes':true}",
    [OP_STOPPED] = "{'op':'stopped','n':7,'text':'t'}",
    [OP_ROOM] = "{'op':'room','n':7}",
    [OP_WAITING] = "{'op':'waiting','n':7,'text':'t'}",
    [OP_DECISION] = "{'op':'ruling','n':7,'allow':true,'reason':'r'}",
    [OP_CEILING] = "{'op':'ceiling','ceiling':true}",
    [OP_SPAWNS] = "{'op':'habit','tool':'t','spawns':true}",
    [OP_NOTE] = "{'op':'note','text':'t'}",
    [OP_NOTICE] = "{'op':'notice','text':'t'}",
    [OP_ERROR] = "{'op':'error','message':'m'}",
    [OP_SYNC] = "{'op':'sync'}",
    [OP_RECORD] = "{'op':'record','record':{'event':'limit'}}",
    [OP_DONE] = "{'op':'done','pid_namespace':4026531836,'found':true,'left_out':1,'lines':'l','more':true,"
                "'skipped':2,'gaps':1,'link':'l','url':'u','token':'t','control':true,'pid':7,'refusal':'r','"
                "bad_file':true,"
                "'policy':'/p','unenforced':'u','warning':'w','fence_rules':0}",
    [OP_LISTED_SESSION] = "{'op':'session','id':'i'}",
    [OP_LISTED_CALL] = "{'op':'call','id':'i'}",
    [OP_LISTED_PROCESS] = "{'op':'process','pid':1}",
    [OP_LISTED_STOP] = "{'op':'stop','count':1}",
    [OP_LISTED_APPROVAL] = "{'op':'approval','id':'i'}",
    [OP_LISTED_USAGE] = "{'op':'usage','calls':1}",
    [OP_LISTED_SANDBOX] = "{'id':'i','kind':'vm'}",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

static struct error error;

/* Gives a copy, so that the sanitizer finds whatever still points into the line or its storage. */
static struct control_message *decode(enum control_direction direction, const char *text, int expected)
{
    CLEANUP(control_storage_release) struct control_storage storage = {0};
    CLEANUP(freep) char *line = requote(text);
    struct control_message message;

    assert_int_equal(control_message_decode(line, strlen(line), direction, &storage, &message, &error),
                     expected);
    return control_message_copy(&message);
}

#define DECODED(name, ...) CLEANUP(control_message_freep) struct control_message *name = decode(__VA_ARGS__)

static void assert_encodes(const struct control_message *message, const char *text)
{
    CLEANUP(buffer_release) struct buffer out = {0};
    CLEANUP(freep) char *line = requote(text);

    control_message_encode(message, &out);
    assert_int_equal(out.data[out.length - 1], '\n');
    buffer_resize(&out, out.length - 1);
    assert_string_equal(out.data, line);
}

TEST(every_op_survives_decoding_copying_and_encoding)
{
    for (enum control_op op = OP_UNKNOWN + 1; op < OP_COUNT; op++) {
        const struct control_op_info *info = control_op_info(op);

        assert_non_null(full_lines[op]);

        DECODED(message, info->direction, full_lines[op], 0);

        assert_int_equal(message->op, op);
        assert_int_equal(control_message_number(message), strstr(full_lines[op], "'n':7") ? 7 : 0);
        assert_true(!info->answer || control_op_info(info->answer)->direction == FROM_DAEMON);
        assert_encodes(message, full_lines[op]);
    }
}

TEST(reads_what_a_released_gate_writes)
{
    DECODED(message, TO_DAEMON,
            "{'op':'admit','party':3,'grant':'ci','n':12,'request_id':'\\'a\\'','tool':'run','turn':'joined',"
            "'resources':{'memory':1e+12,'timeout':-1},'charges':[{'counter':'run','scope':'global',"
            "'window':3600000,'max':0.1,'amount':1,'rule':'tools.run'}],'sandboxes':[],'words':['ls','-l']}",
            0);
    const struct admit_message *admit = &message->admit;

    assert_true(message->client.number == 3 && admit->call.number == 12 && !admit->call.rule);
    assert_string_equal(message->client.grant, "ci");
    assert_string_equal(admit->call.request_id, "\"a\"");
    assert_string_equal(admit->turn, "joined");
    assert_true(admit->resources.value[RESOURCE_MEMORY] == 1000000000000);
    assert_true(admit->resources.value[RESOURCE_TIMEOUT] == RESOURCE_UNLIMITED);
    assert_true(admit->charges.count == 1 && admit->charges.items->charge.max == 0.1);
    assert_string_equal(admit->charges.items->rule, "tools.run");
    assert_true(!admit->sandboxes.count && !admit->words[2]);
    assert_string_equal(admit->words[1], "-l");

    DECODED(deny, TO_DAEMON,
            "{'op':'deny','n':2,'party':0,'grant':null,'tool':'t','rule':'unavailable','waited':false}", 0);
    assert_true(!deny->client.number && deny->deny.number == 2 && !deny->deny.waited);

    DECODED(resume, TO_DAEMON, "{" OPENING ",'session':'id','op':'resume','calls':[4]}", 0);
    assert_true(!resume->client.grant && !resume->resume.agent && resume->resume.calls.items[0] == 4);
    assert_string_equal(resume->resume.open.grant, "g");
}

TEST(reads_what_a_released_daemon_writes)
{
    DECODED(full, FROM_DAEMON, "{'op':'verdict','n':1,'charge':0,'retry_after':950,'allow':false}", 0);
    assert_true(optional_or(full->verdict.charge, -1) == 0 && full->verdict.retry_after_ms.value == 950);
    assert_true(!full->verdict.allow && !full->verdict.sandbox.is_set && !full->verdict.activity.is_set);

    DECODED(orders, FROM_DAEMON, "{'op':'orders','wants':null,'orders':[]}", 0);
    assert_true(!orders->orders.wants && !orders->orders.orders.count && !orders->orders.next_ms.is_set);
}

TEST(a_member_of_another_type_reads_as_absent)
{
    DECODED(fate, FROM_DAEMON, "{'op':'fate','n':'1','stopped':4,'notes':[1,'a',null],'new':1}", 0);
    assert_true(!fate->fate.number && !fate->fate.stopped && !fate->fate.notes[1]);
    assert_string_equal(fate->fate.notes[0], "a");

    DECODED(admit, TO_DAEMON, "{'op':'admit','n':1e300,'waited':1,'charges':3,'sandboxes':[1]}", 0);
    assert_true(!admit->admit.call.number && !admit->admit.call.waited && !admit->admit.words[0]);
    assert_true(!admit->admit.charges.count && !admit->admit.sandboxes.items->name);
}

TEST(says_what_is_wrong_with_a_bad_message)
{
    static const struct {
        const char *line;
        int code;
        const char *cause;
    } cases[] = {
        {"[]", -EBADMSG, ""},
        {"{'op':'verdict'}", -ENOSYS, "the daemon does not know the request \"verdict\""},
        {"{}", -ENOSYS, "the daemon does not know the request \"\""},
        {"{'op':'open','resources':null}", -EINVAL, "\"resources\" must be an object"},
        {"{'op':'open','helpers':[1]}", -EINVAL, "a helper is not a string"},
        {"{'op':'seize','tap':{'threads':0}}", -EINVAL, "\"threads\" has a value that it cannot take"},
        {"{'op':'admit','resources':{'x':1},'charges':[{}]}", -EINVAL, "unknown key \"x\""},
        {"{'op':'admit','charges':[{}]}", -EINVAL, "a charge needs a \"counter\""},
        {"{'op':'agent','agent':{'programs':[{}]}}", -EINVAL, "an agent's programs are an object"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        DECODED(message, TO_DAEMON, cases[i].line, cases[i].code);

        assert_int_equal(message->op != OP_UNKNOWN, cases[i].code == -EINVAL);
        assert_contains(error.text, cases[i].cause);
    }
}

TEST(leaves_out_absent_members_and_mends_text)
{
    CLEANUP(cJSON_Deletep) cJSON *document = cJSON_Parse("{\"pid\":1}");

    assert_encodes(&(struct control_message){OP_ADMIT, .admit.call = {1, .tool = "a\xff\n"}},
                   "{'op':'admit','n':1,'tool':'a\xef\xbf\xbd\\n','resources':{},'charges':[],'words':[]}");
    assert_encodes(&(struct control_message){.op = OP_IDLE}, "{'op':'idle'}");
    assert_encodes(&(struct control_message){OP_LISTED_PROCESS, .document = document},
                   "{'op':'process','pid':1}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_survives_decoding_copying_and_encoding),
        cmocka_unit_test(reads_what_a_released_gate_writes),
        cmocka_unit_test(reads_what_a_released_daemon_writes),
        cmocka_unit_test(a_member_of_another_type_reads_as_absent),
        cmocka_unit_test(says_what_is_wrong_with_a_bad_message),
        cmocka_unit_test(leaves_out_absent_members_and_mends_text),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
