#include "tools/learn/unjudged_rules.h"

#include <inttypes.h>

#include "base/text.h"
#include "policy/host_rules.h"
#include "policy/sandbox.h"
#include "tools/learn/call_usage.h"

#define DELAYS "it would have changed when calls ran"

struct unjudged_rule {
    struct unjudged_rule *next;
    const char *cause;
    uint64_t calls;
    char rule[];
};

void unjudged_rules_release(struct unjudged_rules *rules)
{
    table_release(&rules->by_rule, free);
}

static struct unjudged_rule *note(struct unjudged_rules *rules, const char *section, const char *key,
                                  const char *cause)
{
    CLEANUP(freep) char *rule = memory_format("%s%s", section, key);
    size_t length = strlen(rule);
    struct unjudged_rule *item = table_get(&rules->by_rule, rule, length);

    if (item)
        return item;
    item = memory_new(1, sizeof(*item) + length + 1);
    item->cause = cause;
    memcpy(item->rule, rule, length + 1);
    table_put(&rules->by_rule, rule, length, item);
    *(rules->last ? &rules->last->next : &rules->first) = item;
    rules->last = item;
    return item;
}

void unjudged_rules_add_argument_rule(void *rules, const char *rule)
{
    note(rules, "", rule, "arguments are not logged")->calls++;
}

void unjudged_rules_add_untimed_reply(struct unjudged_rules *rules)
{
    note(rules, "a call's ", resource_name(RESOURCE_REPLY_TIMEOUT), "the time of the reply is not logged")
        ->calls++;
}

void unjudged_rules_add_uncounted_writes(struct unjudged_rules *rules)
{
    note(rules, "a call's ", resource_name(RESOURCE_DISK_WRITES), "the bytes written are not logged")
        ->calls++;
}

/* Why the resource's limit cannot be checked. NULL if it can be, or if it limits nothing. */
static const char *cause_for(const struct resources *resources, enum resource resource)
{
    if (!resources_limit(resources, resource) || usage_covers(resource) || resource == RESOURCE_ON_LIMIT ||
        resource == RESOURCE_ON_SESSION_END || resource == RESOURCE_MAX_WAIT)
        return NULL;
    if (RESOURCES_OF_STDIO & 1U << resource)
        return "messages and the closing of the server's input are not logged";
    if (resource == RESOURCE_DISK_FREE)
        return "free space is not logged";
    if (resource == RESOURCE_ON_RETURN)
        return resources->value[resource] == ACTION_KILL ? "what was alive at the reply is not logged" : NULL;
    return resource == RESOURCE_SPAWN_RATE ? "forks are not logged" : DELAYS;
}

void unjudged_rules_add_call(struct unjudged_rules *rules, const struct policy *policy, const char *tool)
{
    struct resources resources = policy_call_resources(policy, tool);

    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        const char *cause = cause_for(&resources, resource);

        if (cause)
            note(rules, "a call's ", resource_name(resource), cause)->calls++;
    }
    if (policy_tool_is_serial(policy, tool))
        note(rules, "a tool's ", "serial", DELAYS)->calls++;
}

void unjudged_rules_add_commands(struct unjudged_rules *rules, const struct policy *policy)
{
    CLEANUP(buffer_release) struct buffer names = {0};

    policy_list_judging_rules(policy, &names);
    if (names.length)
        (void)note(rules, "", "rules on a command's other programs", "a command is judged by its name");
}

static void add_sums(struct unjudged_rules *rules, const char *section, struct resources resources)
{
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        const char *cause = usage_covers(resource) && resources_limit(&resources, resource)
                                ? "only single calls are measured"
                                : cause_for(&resources, resource);

        if (cause)
            (void)note(rules, section, resource_name(resource), cause);
    }
}

void unjudged_rules_add_policy(struct unjudged_rules *rules, const struct policy *policy)
{
    const struct sandbox_kind *kind;

    add_sums(rules, "resources.session.", policy_session_resources(policy));
    add_sums(rules, "resources.user.", policy_user_resources(policy, OVERRIDE_NONE));
    add_sums(rules, "resources.host.", policy_host_resources(policy));
    for (size_t i = 0; (kind = policy_sandbox(policy, i)); i++)
        (void)note(rules, "sandboxes.", kind->name, "arguments and results are not logged");
    if (policy_override_selector(policy, 0))
        (void)note(rules, "", "overrides", "every call is judged as if none applied");
    if (*policy_helpers(policy))
        (void)note(rules, "", "helpers", "processes stay charged as they were in the log");
}

void unjudged_rules_print(const struct unjudged_rules *rules, FILE *out)
{
    if (rules->first)
        (void)fputs("\nRules that cannot be judged from the log, and were taken to stop nothing:\n", out);
    for (const struct unjudged_rule *item = rules->first; item; item = item->next) {
        CLEANUP(buffer_release) struct buffer line = {0};

        text_add_printable(&line, item->rule, strlen(item->rule));
        if (item->calls)
            buffer_add_format(&line, " (%" PRIu64 " call%s)", item->calls, item->calls == 1 ? "" : "s");
        (void)fprintf(out, "  %s: %s\n", buffer_text(&line), item->cause);
    }
}
