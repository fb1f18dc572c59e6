#include "tools/learn/unjudged_rules.h"

#include <inttypes.h>

#include "base/text.h"
#include "policy/sandbox.h"
#include "tools/learn/call_usage.h"

#define DELAYS "it would have changed when calls ran"

struct unjudged_rule {
    struct unjudged_rule *next;
    const char *cause;
    uint64_t calls;
    char rule[];
};

void unjudged_rules_release(struct unjudged_rules *unjudged_rules)
{
    table_release(&unjudged_rules->by_rule, free);
}

static struct unjudged_rule *note(struct unjudged_rules *unjudged_rules, const char *section, const char *key,
                                  const char *cause)
{
    CLEANUP(freep) char *rule = memory_format("%s%s", section, key);
    size_t length = strlen(rule);
    struct unjudged_rule *unjudged_rule = table_get(&unjudged_rules->by_rule, rule, length);

    if (unjudged_rule)
        return unjudged_rule;
    unjudged_rule = memory_new(1, sizeof(*unjudged_rule) + length + 1);
    unjudged_rule->cause = cause;
    memcpy(unjudged_rule->rule, rule, length + 1);
    table_put(&unjudged_rules->by_rule, rule, length, unjudged_rule);
    *(unjudged_rules->last ? &unjudged_rules->last->next : &unjudged_rules->first) = unjudged_rule;
    unjudged_rules->last = unjudged_rule;
    return unjudged_rule;
}

void unjudged_rules_add_argument_rule(void *unjudged_rules, const char *rule)
{
    note(unjudged_rules, "", rule, "arguments are not logged")->calls++;
}

void unjudged_rules_add_untimed_reply(struct unjudged_rules *unjudged_rules)
{
    note(unjudged_rules, "a call's ", resource_name(RESOURCE_REPLY_TIMEOUT),
         "the time of the reply is not logged")
        ->calls++;
}

/* NULL if a call can be judged by it, or if it limits nothing. */
static const char *cause_for(const struct resources *resources, enum resource resource)
{
    if (!resources_limit(resources, resource) || usage_covers(resource) || resource == RESOURCE_ON_LIMIT ||
        resource == RESOURCE_ON_SESSION_END)
        return NULL;
    if (RESOURCES_OF_STDIO & 1U << resource)
        return "messages and the closing of the server's input are not logged";
    if (resource == RESOURCE_ON_RETURN)
        return resources->value[resource] == ACTION_KILL ? "what was alive at the reply is not logged" : NULL;
    return resource == RESOURCE_SPAWN_RATE ? "forks are not logged" : DELAYS;
}

void unjudged_rules_add_call(struct unjudged_rules *unjudged_rules, const struct policy *policy,
                             const char *tool)
{
    struct resources resources = policy_call_resources(policy, tool);

    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        const char *cause = cause_for(&resources, resource);

        if (cause)
            note(unjudged_rules, "a call's ", resource_name(resource), cause)->calls++;
    }
    if (policy_tool_is_serial(policy, tool))
        note(unjudged_rules, "a tool's ", "serial", DELAYS)->calls++;
}

static void add_sums(struct unjudged_rules *unjudged_rules, const char *section, struct resources resources)
{
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        const char *cause = usage_covers(resource) && resources_limit(&resources, resource)
                                ? "only single calls are measured"
                                : cause_for(&resources, resource);

        if (cause)
            (void)note(unjudged_rules, section, resource_name(resource), cause);
    }
}

void unjudged_rules_add_policy(struct unjudged_rules *unjudged_rules, const struct policy *policy)
{
    const struct sandbox_kind *kind;

    add_sums(unjudged_rules, "resources.session.", policy_session_resources(policy));
    add_sums(unjudged_rules, "resources.host.", policy_host_resources(policy));
    for (size_t i = 0; (kind = policy_sandbox(policy, i)); i++)
        (void)note(unjudged_rules, "sandboxes.", kind->name, "arguments and results are not logged");
    if (*policy_helpers(policy))
        (void)note(unjudged_rules, "", "helpers", "processes stay charged as they were in the log");
}

void unjudged_rules_print(const struct unjudged_rules *unjudged_rules, FILE *out)
{
    if (unjudged_rules->first)
        (void)fputs("\nRules that cannot be judged from the log, and were taken to stop nothing:\n", out);
    for (const struct unjudged_rule *unjudged_rule = unjudged_rules->first; unjudged_rule;
         unjudged_rule = unjudged_rule->next) {
        CLEANUP(buffer_release) struct buffer line = {0};

        text_add_printable(&line, unjudged_rule->rule, strlen(unjudged_rule->rule));
        if (unjudged_rule->calls)
            buffer_add_format(&line, " (%" PRIu64 " call%s)", unjudged_rule->calls,
                              unjudged_rule->calls == 1 ? "" : "s");
        (void)fprintf(out, "  %s: %s\n", buffer_text(&line), unjudged_rule->cause);
    }
}
