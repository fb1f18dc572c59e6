#include "gate/report/tool_info.h"

#include "base/text.h"
#include "mcp/json_lenient.h"
#include "mcp/tool_class.h"
#include "policy/describe.h"
#include "sandbox/limits.h"

enum {
    MAX_TOOLS = 1024,
    MAX_UNLISTED = 64, /* so that invented names leave room for the server's */
    LONGEST_TOOL = 256,
    LONGEST_RULES = 4096,
};

struct described_tool {
    TAILQ_ENTRY(described_tool) link;
    struct control_message *message;
    const struct policy *policy; /* that it was described by */
    struct tool_guess guess;
};

struct tool_info {
    TAILQ_HEAD(, described_tool) tools; /* in the order in which they were sent */
    struct table by_key;                /* the same, by grant and tool */
    size_t unlisted;                    /* tools that only a client has named */
};

static struct control_message *describe(const struct gate_client *client, const char *tool,
                                        const struct tool_guess *guess, bool listed)
{
    const struct policy *policy = client->policy;
    CLEANUP(buffer_release) struct buffer rules = {0};
    CLEANUP(buffer_release) struct buffer sandbox_limits = {0};
    const char *class = policy_tool_class(policy, tool);

    sandbox_limits_describe(policy, tool, &sandbox_limits);
    policy_describe_rules(policy, tool, &rules);
    if (rules.length > LONGEST_RULES) {
        buffer_resize(&rules, LONGEST_RULES);
        buffer_add_text(&rules, "...\n");
    }

    struct tool_message description = {
        .name = tool,
        .grant = client->grant,
        .listed = listed,
        .class = class ?: tool_class_name(guess->class),
        .risk = policy_tool_risk(policy, tool) ?: tool_risk_name(guess->risk),
        .guess = class ? NULL : guess->why,
        .action = policy_tool_action(policy, tool),
        .rules = buffer_text(&rules),
        .resources = policy_call_limits(policy, tool, &client->calls->limits),
        .sandbox_limits = sandbox_limits.data,
    };

    return control_message_copy(&(struct control_message){OP_TOOL, .tool = description});
}

static bool is_same(const struct control_message *a, const struct control_message *b)
{
    CLEANUP(buffer_release) struct buffer first = {0};
    CLEANUP(buffer_release) struct buffer second = {0};

    control_message_encode(a, &first);
    control_message_encode(b, &second);
    return text_equal(first.data, second.data);
}

static struct tool_info *info_of(struct call_table *calls)
{
    if (!calls->tool_info) {
        calls->tool_info = memory_new(1, sizeof(*calls->tool_info));
        TAILQ_INIT(&calls->tool_info->tools);
    }
    return calls->tool_info;
}

static void described_tool_free(void *value)
{
    struct described_tool *described = value;

    if (described)
        control_message_free(described->message);
    free(described);
}

/* `listing` is absent for a tool that is only known by a call. */
static void send_description(const struct gate_client *client, const char *tool, struct json listing)
{
    if (strlen(tool) > LONGEST_TOOL)
        return;

    struct tool_info *info = info_of(client->calls);
    CLEANUP(freep) char *key = memory_format("%s\n%s", client->grant ?: "", tool);
    struct described_tool *earlier = table_get(&info->by_key, key, strlen(key));

    if (earlier ? !listing.length : info->by_key.count >= MAX_TOOLS)
        return;

    CLEANUP(buffer_release) struct buffer bare = {0};
    bool listed = listing.length || !text_equal(policy_allowing_rule(client->policy, tool), "default");

    if (!listed && info->unlisted++ >= MAX_UNLISTED)
        return;
    if (!listing.length) {
        buffer_add_text(&bare, "{\"name\":");
        json_add_string(&bare, tool, strlen(tool));
        buffer_add_text(&bare, "}");
        listing = (struct json){bare.data, bare.length};
    }

    struct tool_guess guess = tool_class_guess(listing);
    CLEANUP(control_message_freep) struct control_message *message = describe(client, tool, &guess, listed);

    if (earlier && is_same(earlier->message, message))
        return;
    if (earlier)
        TAILQ_REMOVE(&info->tools, earlier, link);

    struct described_tool *described = memory_new(1, sizeof(*described));

    *described = (struct described_tool){.message = TAKE(message), .policy = client->policy, .guess = guess};
    TAILQ_INSERT_TAIL(&info->tools, described, link);
    described_tool_free(table_put(&info->by_key, key, strlen(key), described));
    link_send(client->calls->link, described->message);
}

void tool_info_see_list(const struct gate_client *client, const struct reply *reply)
{
    if (!link_is_watched(client->calls->link))
        return;

    struct json tools = lenient_member(reply->result, "tools");

    for (struct json tool = {0}; lenient_opens(tools, '[') && lenient_next(tools, &tool);) {
        CLEANUP(buffer_release) struct buffer name = {0};

        if (lenient_text(lenient_member(tool, "name"), &name) == 0)
            send_description(client, buffer_text(&name), tool);
    }
}

void tool_info_see_call(const struct gate_client *client, const char *tool)
{
    if (link_is_watched(client->calls->link))
        send_description(client, tool, (struct json){0});
}

void tool_info_repeat(struct call_table *calls)
{
    const struct described_tool *described;

    if (!calls->tool_info || !link_is_watched(calls->link))
        return;
    TAILQ_FOREACH(described, &calls->tool_info->tools, link)
        link_send(calls->link, described->message);
}

void tool_info_replace_policy(struct call_table *calls, const struct policy *old, const struct policy *new)
{
    struct described_tool *described;

    if (!calls->tool_info)
        return;
    TAILQ_FOREACH(described, &calls->tool_info->tools, link) {
        if (described->policy != old)
            continue;

        CLEANUP(control_message_freep) struct control_message *earlier = described->message;
        const struct tool_message *tool = &earlier->tool;
        struct gate_client client = {.calls = calls, .policy = new, .grant = tool->grant};

        described->policy = new;
        described->message = describe(&client, tool->name, &described->guess, tool->listed);
        if (!is_same(earlier, described->message))
            link_send(calls->link, described->message);
    }
}

void tool_info_free(struct tool_info *info)
{
    if (info)
        table_release(&info->by_key, described_tool_free);
    free(info);
}
