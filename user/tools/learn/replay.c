#include "tools/learn/replay.h"

#include <inttypes.h>
#include <sys/param.h>

#include "audit/context.h"
#include "state/state.h"
#include "tools/learn/call_usage.h"
#include "tools/learn/replay_limits.h"
#include "tools/learn/unjudged_rules.h"

enum {
    MARK_OPEN = 1 << 0, /* the policy has let it run so far, and its usage is still to be judged */
    MARK_SHARED = 1 << 1,
    MAX_TOOL_SHOWN = 128,
    WANTED_CACHE_SIZE = 1 << 20,
};

struct replay {
    const struct policy *policy;
    const char *server;
    FILE *out;
    struct audit_context context;
    struct counters *counters;
    struct unjudged_rules unjudged_rules;
    struct replay_totals totals;
    uint64_t open;
    uint64_t cut_short;
    uint64_t shared;
    uint64_t doubtful;

    /* For the open calls of agents, whose limits are known only from their `call.end`. */
    bool has_agent;
    struct lru_cache executed; /* see call_programs.h */
    struct lru_cache wanted;   /* a struct resources with the limits that the call has reached */
};

struct replay *replay_new(const struct policy *policy, const char *server, FILE *out)
{
    struct replay *replay = memory_new(1, sizeof(*replay));

    *replay = (struct replay){policy, server, out, audit_context_begin(), .counters = counters_new()};
    replay->executed = call_programs_begin();
    replay->wanted.size = WANTED_CACHE_SIZE;
    return replay;
}

void replay_free(struct replay *replay)
{
    if (!replay)
        return;
    audit_context_release(&replay->context);
    counters_free(replay->counters);
    lru_cache_release(&replay->executed);
    lru_cache_release(&replay->wanted);
    unjudged_rules_release(&replay->unjudged_rules);
    free(replay);
}

static void report(const struct replay *replay, const struct record *record, const char *outcome,
                   const char *why)
{
    CLEANUP(buffer_release) struct buffer line = {0};
    char time[RECORD_TIME_SIZE];

    record_format_time(record->time, time);

    CLEANUP(freep)
    char *raw = memory_format("%s %-7s %s %.*s: %s", time, outcome, record->call, MAX_TOOL_SHOWN,
                              replay->context.call->tool, why);

    text_add_printable(&line, raw, strlen(raw));
    (void)fprintf(replay->out, "%s\n", buffer_text(&line));
}

static void count(struct replay *replay, const struct record *record, struct verdict *verdict)
{
    const struct audit_context_session *session = replay->context.session;
    CLEANUP(freep) char *client = record_text(record, "party");
    CLEANUP(freep) char *grant = record_text(record, "grant");
    struct state_call call = {.session = *client ? client : record->session, .name = "", .grant = grant};
    struct counter_owners owners;
    struct counter_denial denial;
    char *names[ARRAY_SIZE(owners.owner)];

    if (session) {
        call.uid = session->uid;
        call.name = session->name;
        call.grant = *client ? grant : session->grant;
    }
    state_name_owners(&call, names);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        owners.owner[i] = names[i];
    if (counters_admit(replay->counters, &owners, verdict->charges, verdict->charge_count, record->time,
                       &denial) < 0)
        verdict_deny_charge(verdict, replay->context.call->tool, &denial);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        free(names[i]);
}

static bool is_of_agent(const struct replay *replay)
{
    return replay->context.session && replay->context.session->is_agent;
}

/* The tool of the policy that a logged rule, such as "tools.git.action", belongs to, or NULL. */
static const char *tool_of_rule(const struct policy *policy, const char *rule)
{
    const char *found = NULL;
    const char *tool;

    for (size_t i = 0; *rule && (tool = policy_tool_name(policy, i)); i++) {
        CLEANUP(freep) char *prefix = memory_format("tools.%s.", tool);

        if (strncmp(rule, prefix, strlen(prefix)) == 0 && (!found || strlen(tool) > strlen(found)))
            found = tool;
    }
    return found;
}

/* A command is logged under one name. The rule that it met at the time may show another of its programs. */
static void decide_other_program(struct replay *replay, const struct record *record, struct verdict *verdict)
{
    CLEANUP(verdict_release) struct verdict other = {0};
    CLEANUP(freep) char *rule = record_text(record, "rule");
    const char *program = tool_of_rule(replay->policy, rule);

    if (!program || verdict->decision == DECISION_DENY || text_equal(program, replay->context.call->tool))
        return;
    policy_decide_without_arguments(
        replay->policy, program,
        &(struct unjudged_call){unjudged_rules_add_argument_rule, &replay->unjudged_rules}, &other);
    if (other.decision == DECISION_ALLOW)
        return;
    verdict->decision = other.decision;
    verdict->rule = other.rule;
}

static void start_call(struct replay *replay, const struct record *record)
{
    CLEANUP(verdict_release) struct verdict verdict = {0};
    struct audit_context_call *call = replay->context.call;

    replay->totals.calls++;
    policy_decide_without_arguments(
        replay->policy, call->tool,
        &(struct unjudged_call){unjudged_rules_add_argument_rule, &replay->unjudged_rules}, &verdict);
    if (is_of_agent(replay)) {
        replay->has_agent = true;
        decide_other_program(replay, record, &verdict);
    }
    if (verdict.charge_count && verdict.decision != DECISION_DENY)
        count(replay, record, &verdict);
    if (verdict.decision == DECISION_DENY) {
        replay->totals.denied++;
        report(replay, record, "denied", verdict.rule);
        return;
    }
    if (verdict.decision == DECISION_HOLD) {
        replay->totals.held++;
        report(replay, record, "held", verdict.rule);
    }
    unjudged_rules_add_call(&replay->unjudged_rules, replay->policy, call->tool);
    call->marks |= MARK_OPEN;
    replay->open++;
}

static void close_call(struct replay *replay)
{
    replay->context.call->marks &= ~(unsigned)MARK_OPEN;
    replay->open--;
}

static struct replay_limits limits_at_end(struct replay *replay, const struct record *record)
{
    CLEANUP(buffer_release) struct buffer covering = {0};
    const char *tool = replay->context.call->tool;
    const struct executed_programs *executed = lru_cache_get(&replay->executed, record->call);

    if (!call_programs_read_covering(record, executed, &covering))
        return replay_limits_of_tool(replay->policy, tool);
    return replay_limits_of_command(replay->policy, tool, &covering, executed);
}

/* Returns whether the call is over its limit. With `is_exceeded`, the call is known to have wanted more than
 * `amount`. */
static bool judge(struct replay *replay, const struct record *record, const struct replay_limits *all,
                  enum resource resource, uint64_t amount, bool is_exceeded)
{
    CLEANUP(buffer_release) struct buffer why = {0};
    const struct resources *limits = &all->judged;
    bool refuses = all->refuses & 1U << resource;

    if (!resources_limit(limits, resource) || amount + is_exceeded <= limits->value[resource])
        return false;
    buffer_add_format(&why, "%s limit of ", resource_name(resource));
    resource_format(resource, limits->value[resource], &why);
    buffer_add_text(&why, is_exceeded ? "; it wanted over " : "; it used ");
    usage_format(resource, amount, &why);
    report(replay, record, refuses ? "refused" : "stopped", buffer_text(&why));
    replay->totals.stopped++;
    close_call(replay);
    return true;
}

static void keep_until_end(struct replay *replay, const struct record *record, enum resource resource,
                           uint64_t amount)
{
    struct resources *wanted = lru_cache_get(&replay->wanted, record->call);

    if (!wanted) {
        wanted = lru_cache_put(&replay->wanted, record->call, sizeof(*wanted));
        *wanted = (struct resources){0};
    }
    resources_set(wanted, resource, MAX(wanted->value[resource], amount));
}

/* A limit that was enforced kept the call's peak down, so the peak alone would hide what the call wanted. */
static void judge_limit_record(struct replay *replay, const struct record *record)
{
    CLEANUP(freep) char *name = record_text(record, "limit");
    struct replay_limits limits = replay_limits_of_tool(replay->policy, replay->context.call->tool);
    struct error ignored;
    int resource = resource_find(name, &ignored);
    bool is_time = resource >= 0 && resource_is_duration(resource);
    double max;

    if (resource < 0 || !record_says(record, "level", "call") || record_integer(record, "max", -1) < 0 ||
        (record_says(record, "action", "observe") && usage_covers(resource)) ||
        json_number(record_get(record, "max"), &max) < 0)
        return;

    uint64_t amount = (uint64_t)(max * (is_time ? 1000 : 1) + 0.5);

    if (is_of_agent(replay))
        keep_until_end(replay, record, resource, amount);
    else
        (void)judge(replay, record, &limits, resource, amount, true);
}

/* The same as judge(), for each of the amounts until one is over its limit. */
static bool judge_each(struct replay *replay, const struct record *record, const struct replay_limits *limits,
                       const struct resources *amounts, bool is_exceeded)
{
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        if (resources_has(amounts, resource) &&
            judge(replay, record, limits, resource, amounts->value[resource], is_exceeded))
            return true;
    }
    return false;
}

static bool is_doubtful(const struct replay_limits *limits, const struct resources *amounts, bool is_exceeded)
{
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        if (resources_has(amounts, resource) &&
            replay_limits_leave_doubt(limits, resource, amounts->value[resource] + is_exceeded))
            return true;
    }
    return false;
}

static void end_call(struct replay *replay, const struct record *record)
{
    const struct resources *kept = lru_cache_get(&replay->wanted, record->call);
    struct resources wanted = kept ? *kept : (struct resources){0};
    struct replay_limits limits = limits_at_end(replay, record);
    struct resources usage = usage_read(record);

    lru_cache_remove(&replay->wanted, record->call);
    lru_cache_remove(&replay->executed, record->call);
    if (!replay->context.call->measured)
        return;
    replay->doubtful += is_doubtful(&limits, &wanted, true) || is_doubtful(&limits, &usage, false);
    if (judge_each(replay, record, &limits, &wanted, true) ||
        judge_each(replay, record, &limits, &usage, false))
        return;
    if (!resources_has(&usage, RESOURCE_REPLY_TIMEOUT) &&
        usage.value[RESOURCE_TIMEOUT] > limits.judged.value[RESOURCE_REPLY_TIMEOUT])
        unjudged_rules_add_untimed_reply(&replay->unjudged_rules);
    if (!resources_has(&usage, RESOURCE_DISK_WRITES) && resources_limit(&limits.judged, RESOURCE_DISK_WRITES))
        unjudged_rules_add_uncounted_writes(&replay->unjudged_rules);
    replay->cut_short += record_says(record, "outcome", "stopped");
    close_call(replay);
}

static void note_shared_job(struct replay *replay, const struct record *record)
{
    struct json at = {0};

    for (struct audit_context_call *call;
         (call = audit_context_next_candidate(&replay->context, record, &at));) {
        replay->shared += !(call->marks & MARK_SHARED);
        call->marks |= MARK_SHARED;
    }
}

void replay_add_record(struct replay *replay, const struct record *record)
{
    audit_context_update(&replay->context, record);

    const struct audit_context_call *call = replay->context.call;
    bool is_open = call && call->marks & MARK_OPEN;

    if (!audit_context_is_of(&replay->context, replay->server))
        return;
    if (call && !call->repeated && record_is(record, "call.start"))
        start_call(replay, record);
    else if (is_open && record_is(record, "limit"))
        judge_limit_record(replay, record);
    else if (is_open && record_is(record, "call.end"))
        end_call(replay, record);
    else if (is_open && is_of_agent(replay) && record_is(record, "process.exec"))
        call_programs_add_exec(&replay->executed, record);
    else if (record_is(record, "process.exit"))
        note_shared_job(replay, record);
}

static void print_caution(const struct replay *replay, uint64_t count, const char *text)
{
    if (count)
        (void)fprintf(replay->out, "%" PRIu64 " call%s %s\n", count, count == 1 ? "" : "s", text);
}

struct replay_totals replay_finish(struct replay *replay)
{
    struct replay_totals totals = replay->totals;

    if (!totals.calls)
        return totals;
    (void)fprintf(replay->out,
                  "%sOf %" PRIu64 " call%s, the policy would have denied %" PRIu64 ", stopped %" PRIu64
                  " and held %" PRIu64 ".\n",
                  totals.denied || totals.stopped || totals.held ? "\n" : "", totals.calls,
                  totals.calls == 1 ? "" : "s", totals.denied, totals.stopped, totals.held);
    print_caution(replay, replay->open, "did not run, did not end or had no probe, so the usage is unknown.");
    print_caution(replay, replay->cut_short, "got stopped in the log, and might have gone on to use more.");
    print_caution(replay, replay->shared, "shared processes with others, and may have used more.");
    print_caution(replay, replay->doubtful,
                  "ran programs with different limits, and may be misjudged: the log has only their sum.");
    if (replay->has_agent)
        unjudged_rules_add_commands(&replay->unjudged_rules, replay->policy);
    unjudged_rules_add_policy(&replay->unjudged_rules, replay->policy);
    unjudged_rules_print(&replay->unjudged_rules, replay->out);
    return totals;
}
