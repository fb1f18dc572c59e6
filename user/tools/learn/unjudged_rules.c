#include "tools/learn/unjudged_rules.h"

#include <inttypes.h>

#include "base/text.h"
#include "policy/sandbox.h"
#include "tools/learn/call_usage.h"

#define DELAYS "it would have changed when calls ran"

struct doubt {
    struct doubt *next;
    const char *cause;
    uint64_t calls;
    char rule[];
};

void doubts_release(struct doubts *doubts)
{
    table_release(&doubts->by_rule, free);
}

static struct doubt *note(struct doubts *doubts, const char *section, const char *key, const char *cause)
{
    CLEANUP(freep) char *rule = memory_format("%s%s", section, key);
    size_t length = strlen(rule);
    struct doubt *doubt = table_get(&doubts->by_rule, rule, length);

    if (doubt)
        return doubt;
    doubt = memory_new(1, sizeof(*doubt) + length + 1);
    doubt->cause = cause;
    memcpy(doubt->rule, rule, length + 1);
    table_put(&doubts->by_rule, rule, length, doubt);
    *(doubts->last ? &doubts->last->next : &doubts->first) = doubt;
    doubts->last = doubt;
    return doubt;
}

void doubts_add_argument_rule(void *doubts, const char *rule)
{
    note(doubts, "", rule, "arguments are not logged")->calls++;
}

void doubts_add_untimed_reply(struct doubts *doubts)
{
    note(doubts, "a call's ", resource_name(RESOURCE_REPLY_TIMEOUT), "the time of the reply is not logged")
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

void doubts_add_call(struct doubts *doubts, const struct policy *policy, const char *tool)
{
    struct resources resources = policy_call_resources(policy, tool);

    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        const char *cause = cause_for(&resources, resource);

        if (cause)
            note(doubts, "a call's ", resource_name(resource), cause)->calls++;
    }
    if (policy_tool_is_serial(policy, tool))
        note(doubts, "a tool's ", "serial", DELAYS)->calls++;
}

static void add_sums(struct doubts *doubts, const char *section, struct resources resources)
{
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        const char *cause = usage_covers(resource) && resources_limit(&resources, resource)
                                ? "only single calls are measured"
                                : cause_for(&resources, resource);

        if (cause)
            (void)note(doubts, section, resource_name(resource), cause);
    }
}

void doubts_add_policy(struct doubts *doubts, const struct policy *policy)
{
    const struct sandbox_kind *kind;

    add_sums(doubts, "resources.session.", policy_session_resources(policy));
    add_sums(doubts, "resources.host.", policy_host_resources(policy));
    for (size_t i = 0; (kind = policy_sandbox(policy, i)); i++)
        (void)note(doubts, "sandboxes.", kind->name, "arguments and results are not logged");
    if (*policy_helpers(policy))
        (void)note(doubts, "", "helpers", "processes stay charged as they were in the log");
}

void doubts_print(const struct doubts *doubts, FILE *out)
{
    if (doubts->first)
        (void)fputs("\nRules that cannot be judged from the log, and were taken to stop nothing:\n", out);
    for (const struct doubt *doubt = doubts->first; doubt; doubt = doubt->next) {
        CLEANUP(buffer_release) struct buffer line = {0};

        text_add_printable(&line, doubt->rule, strlen(doubt->rule));
        if (doubt->calls)
            buffer_add_format(&line, " (%" PRIu64 " call%s)", doubt->calls, doubt->calls == 1 ? "" : "s");
        (void)fprintf(out, "  %s: %s\n", buffer_text(&line), doubt->cause);
    }
}
