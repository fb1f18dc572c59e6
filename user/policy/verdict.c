/* Decides one call, and words its denial. */
#include <inttypes.h>

#include "policy/model.h"
#include "util/text.h"

enum {
    MAX_NAME_SHOWN = 128,
};

#define NO_RETRY " Retrying will not help."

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

/* The policy's own words, as a sentence. */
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

void policy_decide(const struct policy *policy, const char *tool, struct json arguments,
                   struct verdict *verdict)
{
    const struct tool *listed = policy_find_tool(policy, tool);

    (void)arguments;
    verdict->decision = DECISION_ALLOW;
    verdict->rule = NULL;
    verdict->reason = (struct buffer){0};
    verdict->charge_count = 0;
    verdict->approval_timeout = 0;
    if (policy_hides(policy, tool)) {
        buffer_add_text(verdict_deny(verdict, tool, "hide"), "the policy hides this tool." NO_RETRY);
        return;
    }
    if (!listed) {
        if (policy->deny_unlisted)
            buffer_add_text(verdict_deny(verdict, tool, "default"),
                            "the policy does not list this tool, and its default is deny." NO_RETRY);
        return;
    }
    if (listed->action == DECISION_DENY) {
        buffer_add_text(verdict_deny(verdict, tool, listed->action_rule), "the policy denies this tool.");
        add_remark(&verdict->reason, listed->reason);
        buffer_add_text(&verdict->reason, NO_RETRY);
        return;
    }
    for (size_t i = 0; i < listed->limit_count; i++) {
        verdict->charges[i] = listed->limits[i].charge;
        verdict->limits[i] = &listed->limits[i];
    }
    verdict->charge_count = listed->limit_count;
    if (listed->action == DECISION_HOLD) {
        verdict->decision = DECISION_HOLD;
        verdict->rule = listed->action_rule;
        verdict->approval_timeout = listed->approval_timeout;
    }
}

void verdict_deny_charge(struct verdict *verdict, const char *tool, const struct counter_denial *denial)
{
    const struct limit *limit = verdict->limits[denial->charge];
    struct buffer *reason = verdict_deny(verdict, tool, limit->rule);

    buffer_add_text(reason, "it reached its rate limit of ");
    limit_format(limit, reason);
    buffer_add_format(reason, " (%s).", limit->charge.counter);
    add_remark(reason, limit->on_deny);
    add_retry(reason, denial->retry_after);
}

void verdict_release(struct verdict *verdict)
{
    buffer_release(&verdict->reason);
}
