#include "policy/describe.h"

#include "base/text.h"
#include "base/units.h"
#include "policy/model.h"

#define ROW "  %-18s"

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
    resources_set(&defaults, RESOURCE_MAX_WAIT, RESOURCE_DEFAULT_MAX_WAIT_MS);
    if (!resources_wait(given))
        defaults.given &= ~(1U << RESOURCE_MAX_WAIT);
    resources_overlay(&defaults, given);
    for (enum resource i = 0; i < RESOURCE_COUNT; i++) {
        if (!resources_has(&defaults, i) || !resource_fits(i, scope))
            continue;
        buffer_add_format(out, ROW, resource_name(i));
        resource_format(i, defaults.value[i], out);
        buffer_add_text(out, resources_has(given, i) ? "\n" : " (default)\n");
    }
}

/* If the call's limits have no on_session_end, the session's applies. The daemon does the same. */
static void describe_call_resources(const struct policy *policy, const struct resources *given,
                                    struct buffer *out)
{
    struct resources defaults = resources_default_call();

    if (resources_has(&policy->session, RESOURCE_ON_SESSION_END))
        resources_set(&defaults, RESOURCE_ON_SESSION_END, policy->session.value[RESOURCE_ON_SESSION_END]);
    describe_resources(given, defaults, RESOURCE_SCOPE_CALL, out);
}

static void add_origin(struct buffer *out, const char *name)
{
    add_line(out, " (", name, ")");
}

static void describe_approval(int64_t timeout, struct buffer *out)
{
    buffer_add_format(out, ROW "within ", "approval");
    units_format_duration((uint64_t)timeout, out);
}

static void describe_rules(const struct tool *tool, struct buffer *out)
{
    static const char *const labels[] = {
        [RULE_REQUIRE] = "require", [RULE_DENY_IF] = "deny_if", [RULE_DENY] = "deny"};

    for (size_t i = 0; i < tool->rule_count; i++) {
        const struct rule *rule = &tool->rules[i];

        if (rule->kind == RULE_APPROVAL) {
            describe_approval(rule->approval_timeout ?: tool->approval_timeout, out);
            buffer_add_text(out, rule->conditions.count ? ", when " : "");
        } else {
            buffer_add_format(out, ROW "%s", labels[rule->kind], rule->kind == RULE_DENY ? "every call" : "");
        }
        conditions_format(&rule->conditions, out);
        add_origin(out, rule->name);
    }
    for (size_t i = 0; i < tool->limit_count; i++) {
        const struct limit *limit = &tool->limits[i];

        buffer_add_format(out, ROW, "limit");
        limit_format(limit, out);
        buffer_add_text(out, limit->when.count ? ", when " : "");
        conditions_format(&limit->when, out);
        add_origin(out, limit->charge.counter);
    }
    if (tool->action == DECISION_HOLD) {
        describe_approval(tool->approval_timeout, out);
        add_origin(out, tool->action_rule);
    }
}

static enum decision tool_action(const struct tool *tool)
{
    enum decision action = tool->action;

    for (size_t i = 0; i < tool->rule_count; i++) {
        const struct rule *rule = &tool->rules[i];

        if (rule->kind == RULE_DENY)
            return DECISION_DENY;
        if (rule->kind == RULE_APPROVAL && !rule->conditions.count && action == DECISION_ALLOW)
            action = DECISION_HOLD;
    }
    return action;
}

/* What becomes of a call whose arguments pass. `tool` is NULL if it is not listed. */
static const char *effective_action(const struct policy *policy, const struct tool *tool)
{
    enum decision own = tool ? tool_action(tool) : policy->deny_unlisted ? DECISION_DENY : DECISION_ALLOW;
    enum decision common = tool_action(&policy->all);

    if (own == DECISION_DENY || common == DECISION_DENY)
        return "deny";
    return own == DECISION_HOLD || common == DECISION_HOLD ? "require_approval" : "allow";
}

const char *policy_tool_action(const struct policy *policy, const char *tool)
{
    return policy_hides(policy, tool) ? "hidden" : effective_action(policy, policy_find_tool(policy, tool));
}

static bool has_conditional_approval(const struct tool *tool)
{
    for (size_t i = 0; tool && i < tool->rule_count; i++)
        if (tool->rules[i].kind == RULE_APPROVAL && tool->rules[i].conditions.count)
            return true;
    return false;
}

bool policy_holds_by_arguments(const struct policy *policy, const char *tool)
{
    return has_conditional_approval(policy_find_tool(policy, tool)) || has_conditional_approval(&policy->all);
}

/* A bare "allow" would hide that some arguments need approval. */
static const char *qualify_action(const char *action, bool holds_by_arguments)
{
    return holds_by_arguments && text_equal(action, "allow") ? "allow, but some calls need approval" : action;
}

static void describe_behaviour(const struct tool *tool, struct buffer *out)
{
    if (tool->serial)
        add_row(out, "serial", "runs with no other call in flight");
    if (tool->reason)
        add_row(out, "reason", tool->reason);
    if (tool->action != DECISION_DENY)
        describe_rules(tool, out);
}

static void describe_section(const struct tool *tool, struct buffer *out)
{
    if (tool->class)
        add_row(out, "class", tool->class);
    if (tool->risk)
        add_row(out, "risk", tool->risk);
    describe_behaviour(tool, out);
}

static void describe_heading(const struct policy *policy, const char *name, struct buffer *out)
{
    const struct tool *tool = policy_find_tool(policy, name);
    bool holds_some = policy_holds_by_arguments(policy, name);

    buffer_add_text(out, "tool ");
    text_add_printable(out, name, strlen(name));
    add_line(out, ": ", qualify_action(policy_tool_action(policy, name), holds_some),
             tool ? "" : " (not listed)");
}

static void describe_tools(const struct policy *policy, struct buffer *out)
{
    const struct node *hide = policy->document ? node_find(policy->document, "hide") : NULL;

    if (policy->all.section) {
        buffer_add_text(out, "\nall tools, after their own rules\n");
        describe_section(&policy->all, out);
    }
    for (size_t i = 0; i < policy->tool_count; i++) {
        const struct tool *tool = &policy->tools[i];

        buffer_add_text(out, "\n");
        describe_heading(policy, tool->name, out);
        describe_section(tool, out);
        if (tool->action != DECISION_DENY)
            describe_resources(&tool->resources, (struct resources){0}, RESOURCE_SCOPE_CALL, out);
    }
    buffer_add_text(out, "\n");
    for (const struct node *name = hide ? hide->first : NULL; name; name = name->next)
        add_line(out, "hidden: ", name->text, "");
    add_line(out, "unlisted tools: ",
             qualify_action(effective_action(policy, NULL), has_conditional_approval(&policy->all)), "");
}

static void describe_step(const struct sandbox_kind *kind, const struct sandbox_step *step,
                          struct buffer *out)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    bool is_destroy = step == &kind->destroy;

    buffer_add_text(&text, step->tool);
    for (const struct node *fixed = step->args ? step->args->first : NULL; fixed; fixed = fixed->next)
        buffer_add_format(&text, " %s=%s", fixed->key, fixed->text);
    if (step->id.text || step->id_pattern)
        buffer_add_format(&text, ", id from %s", step->id.text ?: "id_pattern");
    else if (is_destroy)
        buffer_add_text(&text, ", with no id, so a session may have only one");
    else if (step->first_use)
        buffer_add_text(&text, ", if the session has none");
    for (size_t i = 0; is_destroy && i < kind->copy_count; i++)
        buffer_add_format(&text, ", %s from the create's %s", kind->copies[i].argument,
                          kind->copies[i].from.text);
    add_row(out, is_destroy ? "destroy" : "create", text.data);
}

static void describe_duration(const char *label, int64_t milliseconds, struct buffer *out)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    if (milliseconds)
        units_format_duration((uint64_t)milliseconds, &text);
    add_row(out, label, text.data ?: "unlimited");
}

/* If `tool` is not NULL, shows only its steps, and nothing for a kind that it neither creates nor destroys.
 */
static void describe_sandbox(const struct sandbox_kind *kind, const char *tool, struct buffer *out)
{
    CLEANUP(buffer_release) struct buffer steps = {0};
    CLEANUP(buffer_release) struct buffer most = {0};
    CLEANUP(freep) char *max_time = kind->max_time ? sandbox_format_max_time(kind) : NULL;

    for (size_t i = 0; i <= kind->create_count; i++) {
        const struct sandbox_step *step = i < kind->create_count ? &kind->creates[i] : &kind->destroy;

        if (step->tool && (!tool || text_equal(step->tool, tool)))
            describe_step(kind, step, &steps);
    }
    if (!steps.length)
        return;
    add_line(out, "\nsandbox ", kind->name, "");
    buffer_add(out, steps.data, steps.length);
    if (kind->max_live >= 0)
        units_format_count((uint64_t)kind->max_live, &most);
    add_row(out, "max_live", most.data ?: "unlimited");
    describe_duration("ttl", kind->ttl, out);
    if (kind->idle_ttl)
        describe_duration("idle_ttl", kind->idle_ttl, out);
    if (max_time)
        add_row(out, "max_time", max_time);
    add_row(out, "on_session_end", kind->ends_with_session ? "destroy" : "keep");
}

/* Appends "LABEL a, b", after `joint` unless the text is empty so far. */
static void add_names(struct buffer *text, const char *joint, const char *label, const char *const *names)
{
    for (const char *const *name = names; *name; name++) {
        if (name == names)
            buffer_add_format(text, "%s%s %s", text->length ? joint : "", label, *name);
        else
            buffer_add_format(text, ", %s", *name);
    }
}

static char *selector_text(const struct user_selector *selector)
{
    struct buffer text = {0};

    add_names(&text, "", "users", selector->users);
    add_names(&text, " and ", "groups", selector->groups);
    add_names(&text, " and ", "namespaces", selector->namespaces);
    return buffer_take(&text);
}

static void describe_fence_rule(const struct fence_rule *rule, struct buffer *out)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(freep) char *who = selector_text(&rule->who);

    for (size_t i = 0; i < rule->label_count; i++)
        buffer_add_format(&text, "%s%s=%s", i ? "," : "pods with ", rule->labels[i].key,
                          rule->labels[i].value);
    if (rule->is_for_pods)
        buffer_add_text(&text, rule->label_count ? "" : "all pods");
    else if (rule->program)
        buffer_add_format(&text, "%s%s", rule->program[strlen(rule->program) - 1] == '/' ? "all under " : "",
                          rule->program);
    else if (!*rule->agents)
        buffer_add_text(&text, rule->all_agents ? "all agents" : "every program");
    add_names(&text, "", "agents", rule->agents);
    if (!user_selector_is_empty(&rule->who))
        buffer_add_format(&text, ", for %s", who);
    add_row(out,
            rule->as_server                   ? "as server"
            : fence_rule_names_programs(rule) ? "as agent"
                                              : "by user",
            text.data);
}

/* Shows only what `given` has, each with the section that it is in. */
static void describe_changes(const char *section, const char *name, const struct resources *given,
                             struct buffer *out)
{
    for (enum resource i = 0; i < RESOURCE_COUNT; i++) {
        if (!resources_has(given, i))
            continue;
        buffer_add_format(out, ROW, resource_name(i));
        resource_format(i, given->value[i], out);
        buffer_add_format(out, " (%s", section);
        add_line(out, "", name, ")");
    }
}

static void describe_override(const struct override *override, struct buffer *out)
{
    CLEANUP(freep) char *who = selector_text(&override->who);

    add_line(out, "\noverride for ", who, ", if this is the daemon's policy");
    describe_changes("user", "", &override->user, out);
    describe_changes("session", "", &override->session, out);
    describe_changes("call", "", &override->call, out);
    for (size_t i = 0; i < override->tool_count; i++)
        describe_changes("tool ", override->tools[i].name, &override->tools[i].resources, out);
}

static void describe_host_rules(const struct policy *policy, struct buffer *out)
{
    if (policy->user.given) {
        buffer_add_text(out, "\neach user, if this is the daemon's policy\n");
        describe_resources(&policy->user, (struct resources){0}, RESOURCE_SCOPE_USER, out);
    }
    for (size_t i = 0; i < policy->override_count; i++)
        describe_override(&policy->overrides[i], out);
    if (policy->fence_rule_count)
        buffer_add_text(out, "\nfence, if this is the daemon's policy\n");
    for (size_t i = 0; i < policy->fence_rule_count; i++)
        describe_fence_rule(&policy->fence_rules[i], out);
}

void policy_describe(const struct policy *policy, const struct host_capacity *capacity, struct buffer *out)
{
    if (policy->description)
        add_line(out, "", policy->description, "");
    if (policy->host.given) {
        buffer_add_text(out, "\nhost, if this is the daemon's policy\n");
        describe_resources(&policy->host, (struct resources){0}, RESOURCE_SCOPE_HOST, out);
    }
    describe_host_rules(policy, out);
    buffer_add_text(out, "\nsession\n");
    describe_resources(&policy->session, resources_default_session(capacity), RESOURCE_SCOPE_SESSION, out);
    for (const char *const *helper = policy_helpers(policy); *helper; helper++)
        add_row(out, "helper", *helper);
    buffer_add_text(out, "\neach call, unless its tool says otherwise\n");
    describe_call_resources(policy, &policy->call, out);
    for (size_t i = 0; i < policy->sandbox_count; i++)
        describe_sandbox(&policy->sandboxes[i], NULL, out);
    describe_tools(policy, out);
}

void policy_describe_call(const struct policy *policy, const char *tool, struct buffer *out)
{
    const struct tool *listed = policy_find_tool(policy, tool);
    struct resources given = policy_call_resources(policy, tool);

    if (listed)
        describe_section(listed, out);
    describe_section(&policy->all, out);
    describe_call_resources(policy, &given, out);
}

void policy_describe_rules(const struct policy *policy, const char *tool, struct buffer *out)
{
    const struct tool *listed = policy_find_tool(policy, tool);

    if (listed)
        describe_behaviour(listed, out);
    describe_behaviour(&policy->all, out);
}

void policy_describe_tool(const struct policy *policy, const char *tool, struct buffer *out)
{
    describe_heading(policy, tool, out);
    policy_describe_call(policy, tool, out);
    for (size_t i = 0; i < policy->sandbox_count; i++)
        describe_sandbox(&policy->sandboxes[i], tool, out);
}

const char *policy_allowing_rule(const struct policy *policy, const char *tool)
{
    const struct tool *listed = policy_find_tool(policy, tool);

    return listed ? listed->section : "default";
}
