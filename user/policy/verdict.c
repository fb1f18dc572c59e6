/* Decides one call, and writes the text of its denial. */
#include <assert.h>
#include <inttypes.h>

#include "base/text.h"
#include "policy/model.h"

enum {
    MAX_NAME_SHOWN = 128,
};

#define NO_RETRY " Retrying will not help."
#define NEW_ARGUMENTS " Retrying with the same arguments will not help."
#define DENIED_TOOL "the policy denies this tool."

static struct buffer *verdict_deny(struct verdict *verdict, const char *tool, const char *rule)
{
    verdict->decision = DECISION_DENY;
    verdict->rule = rule;
    buffer_resize(&verdict->reason, 0);
    buffer_add_text(&verdict->reason, "denied ");
    text_add_printable(&verdict->reason, tool, strnlen(tool, MAX_NAME_SHOWN));
    buffer_add_text(&verdict->reason, ": ");
    return &verdict->reason;
}

/* Appends the policy's own explanation, and ends it as a sentence. */
static void add_remark(struct buffer *reason, const char *remark)
{
    if (!remark || !*remark)
        return;

    char last = remark[strlen(remark) - 1];

    buffer_add_format(reason, " %s%s", remark, last & 0x80 || strchr(".!?\n", last) ? "" : ".");
}

/* Rounds up, so that a call made then is never too early. */
static void add_retry(struct buffer *reason, int64_t delay)
{
    int64_t seconds = delay > 0 ? (delay - 1) / 1000 + 1 : 1;
    int64_t minutes = (seconds + 59) / 60;

    if (delay < 0)
        buffer_add_text(reason, NO_RETRY);
    else if (seconds < 120)
        buffer_add_format(reason, " Try again in %" PRId64 " second%s.", seconds, seconds == 1 ? "" : "s");
    else if (minutes < 120)
        buffer_add_format(reason, " Try again in %" PRId64 " minutes.", minutes);
    else
        buffer_add_format(reason, " Try again in %" PRId64 " h %" PRId64 " min.", minutes / 60, minutes % 60);
}

/* One call that is being checked against a policy. Each check_*() function returns false if it has denied the
 * call. */
struct evaluation {
    const char *tool;
    struct json arguments;
    struct verdict *verdict;
    const struct unjudged_call *unjudged; /* NULL: the arguments are known */
};

static bool skips_rule(const struct evaluation *evaluation, const char *rule, bool reads_arguments)
{
    if (evaluation->unjudged && reads_arguments)
        evaluation->unjudged->on_skipped_rule(evaluation->unjudged->context, rule);
    return evaluation->unjudged && reads_arguments;
}

static bool deny_tool(const struct evaluation *evaluation, const char *rule, const char *cause,
                      const char *remark)
{
    struct buffer *reason = verdict_deny(evaluation->verdict, evaluation->tool, rule);

    buffer_add_text(reason, cause);
    add_remark(reason, remark);
    buffer_add_text(reason, NO_RETRY);
    return false;
}

static bool deny_doubt(const struct evaluation *evaluation, const char *rule,
                       const struct argument_path *path, const char *doubt)
{
    buffer_add_format(verdict_deny(evaluation->verdict, evaluation->tool, rule),
                      "the policy must read %s, which %s." NEW_ARGUMENTS, path->text, doubt);
    return false;
}

/* The first rule that asks for approval names the hold, and a later rule may still deny the call. */
static void hold(const struct evaluation *evaluation, const char *rule, int64_t timeout)
{
    struct verdict *verdict = evaluation->verdict;

    if (verdict->decision == DECISION_HOLD)
        return;
    verdict->decision = DECISION_HOLD;
    verdict->rule = rule;
    verdict->approval_timeout = timeout;
}

static bool check_rule(const struct evaluation *evaluation, const struct tool *tool, const struct rule *rule)
{
    if (rule->kind == RULE_DENY)
        return deny_tool(evaluation, rule->name, DENIED_TOOL, rule->on_deny);
    if (skips_rule(evaluation, rule->name, rule->conditions.count))
        return true;

    struct finding finding = conditions_test(&rule->conditions, evaluation->arguments);

    if (finding.doubt)
        return deny_doubt(evaluation, rule->name, &finding.condition->path, finding.doubt);
    if (rule->kind == RULE_APPROVAL && finding.holds)
        hold(evaluation, rule->name, rule->approval_timeout ?: tool->approval_timeout);
    if (rule->kind == RULE_APPROVAL || finding.holds == (rule->kind == RULE_REQUIRE))
        return true;

    struct buffer *reason = verdict_deny(evaluation->verdict, evaluation->tool, rule->name);

    if (rule->kind == RULE_REQUIRE) {
        buffer_add_text(reason, "the policy requires ");
        condition_format(finding.condition, reason);
    } else {
        buffer_add_text(reason, "the policy denies a call with ");
        conditions_format(&rule->conditions, reason);
    }
    buffer_add_text(reason, finding.missing ? ", and that argument is missing." : ".");
    add_remark(reason, rule->on_deny);
    buffer_add_text(reason, NEW_ARGUMENTS);
    return false;
}

static bool check_rules(const struct evaluation *evaluation, const struct tool *tool)
{
    if (tool->action == DECISION_DENY)
        return deny_tool(evaluation, tool->action_rule, DENIED_TOOL, tool->reason);
    if (tool->action == DECISION_HOLD)
        hold(evaluation, tool->action_rule, tool->approval_timeout);
    for (size_t i = 0; i < tool->rule_count; i++)
        if (!check_rule(evaluation, tool, &tool->rules[i]))
            return false;
    return true;
}

static const char *read_amount(const struct argument_path *path, struct json arguments, double *amount)
{
    struct json value;
    const char *doubt = argument_find(arguments, path, &value);

    if (doubt || !value.length)
        return doubt ?: "is missing";
    doubt = argument_number(value, amount);
    if (doubt)
        return doubt;
    return *amount < 0 ? "is negative" : *amount > LIMIT_LARGEST ? "is too large a number" : NULL;
}

static bool check_limit(const struct evaluation *evaluation, const struct limit *limit)
{
    if (skips_rule(evaluation, limit->rule, limit->when.count || limit->amount_from.text))
        return true;

    struct verdict *verdict = evaluation->verdict;
    struct finding applies = conditions_test(&limit->when, evaluation->arguments);
    struct charge charge = limit->charge;

    if (applies.doubt)
        return deny_doubt(evaluation, limit->rule, &applies.condition->path, applies.doubt);
    if (!applies.holds)
        return true;
    if (limit->counted_tool && !text_equal(limit->counted_tool, evaluation->tool)) {
        charge.amount = 0;
    } else if (limit->amount_from.text) {
        const char *doubt = read_amount(&limit->amount_from, evaluation->arguments, &charge.amount);

        if (doubt)
            return deny_doubt(evaluation, limit->rule, &limit->amount_from, doubt);
        charge.refundable = true;
    }
    assert(verdict->charge_count < POLICY_MAX_CHARGES);
    verdict->charges[verdict->charge_count] = charge;
    verdict->limits[verdict->charge_count++] = limit;
    return true;
}

static bool check_limits(const struct evaluation *evaluation, const struct tool *tool)
{
    for (size_t i = 0; i < tool->limit_count; i++)
        if (!check_limit(evaluation, &tool->limits[i]))
            return false;
    return true;
}

static bool check_policy(const struct evaluation *evaluation, const struct policy *policy,
                         const struct tool *listed)
{
    if (policy_hides(policy, evaluation->tool))
        return deny_tool(evaluation, "hide", "the policy hides this tool.", NULL);
    if (!listed && policy->deny_unlisted)
        return deny_tool(evaluation, "default",
                         "the policy does not list this tool, and its default is deny.", NULL);
    return (!listed || check_rules(evaluation, listed)) && check_rules(evaluation, &policy->all) &&
           (!listed || check_limits(evaluation, listed)) && check_limits(evaluation, &policy->all);
}

static void decide(const struct policy *policy, const struct evaluation *evaluation)
{
    struct verdict *verdict = evaluation->verdict;
    const struct tool *listed = policy_find_tool(policy, evaluation->tool);

    verdict->decision = DECISION_ALLOW;
    verdict->rule = NULL;
    verdict->reason = (struct buffer){0};
    verdict->charge_count = 0;
    verdict->approval_timeout = 0;
    if (!check_policy(evaluation, policy, listed)) {
        verdict->charge_count = 0;
        verdict->approval_timeout = 0;
    }
}

void policy_decide(const struct policy *policy, const char *tool, struct json arguments,
                   struct verdict *verdict)
{
    decide(policy, &(struct evaluation){tool, arguments, verdict, NULL});
}

void policy_decide_without_arguments(const struct policy *policy, const char *tool,
                                     const struct unjudged_call *unjudged, struct verdict *verdict)
{
    decide(policy, &(struct evaluation){tool, {0}, verdict, unjudged});
}

void verdict_deny_charge(struct verdict *verdict, const char *tool, const struct counter_denial *denial)
{
    const struct limit *limit = verdict->limits[denial->charge];
    struct buffer *reason = verdict_deny(verdict, tool, limit->rule);

    buffer_add_text(reason, limit->amount_from.text ? "it would exceed its limit of "
                                                    : "it reached its rate limit of ");
    limit_format(limit, reason);
    buffer_add_format(reason, " (%s).", limit->charge.counter);
    add_remark(reason, limit->on_deny);
    if (denial->retry_after < 0 && limit->amount_from.text)
        buffer_add_text(reason, NEW_ARGUMENTS);
    else
        add_retry(reason, denial->retry_after);
}

void verdict_release(struct verdict *verdict)
{
    buffer_release(&verdict->reason);
}
