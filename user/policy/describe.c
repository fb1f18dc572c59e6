#include "policy/describe.h"

#include "policy/model.h"
#include "util/text.h"

#define ROW "  %-16s"

static void add_line(struct buffer *out, const char *before, const char *text, const char *after)
{
    buffer_add_text(out, before);
    text_add_printable(out, text, strlen(text));
    buffer_add_format(out, "%s\n", after);
}

static void add_row(struct buffer *out, const char *label, const char *text)
{
    buffer_add_format(out, ROW, label);
    add_line(out, "", text, "");
}

/* Shows what `given` has, and for the rest what `defaults` has. */
static void describe_resources(const struct resources *given, struct resources defaults,
                               enum resource_scope scope, struct buffer *out)
{
    resources_overlay(&defaults, given);
    for (enum resource i = 0; i < RESOURCE_COUNT; i++) {
        if (!resources_has(&defaults, i) || !resource_fits(i, scope))
            continue;
        buffer_add_format(out, ROW, resource_name(i));
        resource_format(i, defaults.value[i], out);
        buffer_add_text(out, resources_has(given, i) ? "\n" : " (default)\n");
    }
}

static void describe_limits(const struct tool *tool, struct buffer *out)
{
    for (size_t i = 0; i < tool->limit_count; i++) {
        buffer_add_format(out, ROW, "limit");
        limit_format(&tool->limits[i], out);
        add_line(out, " (", tool->limits[i].charge.counter, ")");
    }
}

static void describe_tool(const struct tool *tool, struct buffer *out)
{
    add_line(out, "\ntool ", tool->name,
             tool->action == DECISION_DENY   ? ": deny"
             : tool->action == DECISION_HOLD ? ": require_approval"
                                             : ": allow");
    if (tool->reason)
        add_row(out, "reason", tool->reason);
    if (tool->action == DECISION_DENY)
        return;
    describe_limits(tool, out);
    describe_resources(&tool->resources, (struct resources){0}, RESOURCE_SCOPE_CALL, out);
}

void policy_describe(const struct policy *policy, const struct machine *machine, struct buffer *out)
{
    if (policy->description)
        add_line(out, "", policy->description, "");
    if (policy->host.given) {
        buffer_add_text(out, "\nhost, if this is the daemon's policy\n");
        describe_resources(&policy->host, (struct resources){0}, RESOURCE_SCOPE_HOST, out);
    }
    buffer_add_text(out, "\nsession\n");
    describe_resources(&policy->session, resources_default_session(machine), RESOURCE_SCOPE_SESSION, out);
    for (const char *const *helper = policy_helpers(policy); *helper; helper++)
        add_row(out, "helper", *helper);
    buffer_add_text(out, "\neach call, unless its tool says otherwise\n");
    describe_resources(&policy->call, resources_default_call(), RESOURCE_SCOPE_CALL, out);
    for (size_t i = 0; i < policy->tool_count; i++)
        describe_tool(&policy->tools[i], out);
    buffer_add_format(out, "\nunlisted tools: %s\n", policy->deny_unlisted ? "deny" : "allow");
}

void policy_describe_call(const struct policy *policy, const char *tool, struct buffer *out)
{
    const struct tool *listed = policy_find_tool(policy, tool);
    struct resources given = policy_call_resources(policy, tool);

    if (listed)
        describe_limits(listed, out);
    describe_resources(&given, resources_default_call(), RESOURCE_SCOPE_CALL, out);
}
