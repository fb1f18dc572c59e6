#include "gate/report/tool_info.h"

#include "base/text.h"
#include "gate/calls/call.h"
#include "mcp/json_lenient.h"
#include "mcp/tool_class.h"
#include "policy/describe.h"

enum {
    MAX_TOOLS = 1024,
    MAX_UNLISTED = 64, /* so that invented names leave room for the server's */
    LONGEST_TOOL = 256,
    LONGEST_RULES = 4096,
};

static cJSON *describe(const struct gate_client *client, const char *tool, struct json listing, bool listed)
{
    const struct policy *policy = client->policy;
    struct resources resources = policy_call_resources(policy, tool);
    CLEANUP(buffer_release) struct buffer rules = {0};
    struct tool_guess guess = tool_class_guess(listing);
    const char *class = policy_tool_class(policy, tool);
    cJSON *message = fields_new("tool");

    resources_overlay(&resources, &client->calls->limits);
    policy_describe_rules(policy, tool, &rules);
    if (rules.length > LONGEST_RULES) {
        buffer_resize(&rules, LONGEST_RULES);
        buffer_add_text(&rules, "...\n");
    }
    fields_add_text(message, "tool", tool);
    fields_add_text(message, "for", client->grant);
    fields_add_flag(message, "listed", listed);
    fields_add_text(message, "class", class ?: tool_class_name(guess.class));
    fields_add_text(message, "risk", policy_tool_risk(policy, tool) ?: tool_risk_name(guess.risk));
    fields_add_text(message, "guess", class ? NULL : guess.why);
    fields_add_text(message, "action", policy_tool_action(policy, tool));
    fields_add_text(message, "rules", buffer_text(&rules));
    fields_add(message, "resources", resources_to_json(&resources));
    return message;
}

/* `listing` is absent for a tool that is only known by a call. */
static void tell(const struct gate_client *client, const char *tool, struct json listing)
{
    if (strlen(tool) > LONGEST_TOOL)
        return;

    struct tool_info *tool_info = &client->calls->tool_info;
    CLEANUP(freep) char *key = memory_format("%s\n%s", client->grant ?: "", tool);
    cJSON *earlier = table_get(&tool_info->known, key, strlen(key));

    if (earlier ? !listing.length : tool_info->known.count >= MAX_TOOLS)
        return;

    CLEANUP(buffer_release) struct buffer bare = {0};
    bool listed = listing.length || !text_equal(policy_allowing_rule(client->policy, tool), "default");

    if (!listed && tool_info->unlisted++ >= MAX_UNLISTED)
        return;
    if (!listing.length) {
        buffer_add_text(&bare, "{\"name\":");
        json_add_string(&bare, tool, strlen(tool));
        buffer_add_text(&bare, "}");
        listing = (struct json){bare.data, bare.length};
    }

    cJSON *message = describe(client, tool, listing, listed);

    if (earlier && cJSON_Compare(earlier, message, true)) {
        cJSON_Delete(message);
        return;
    }
    tool_info->told = tool_info->told ?: cJSON_CreateArray();
    cJSON_Delete(cJSON_DetachItemViaPointer(tool_info->told, earlier));
    cJSON_AddItemToArray(tool_info->told, message);
    table_put(&tool_info->known, key, strlen(key), message);
    link_tell(client->calls->link, cJSON_Duplicate(message, true));
}

void tool_info_hear_list(const struct gate_client *client, const struct reply *reply)
{
    if (!link_is_watched(client->calls->link))
        return;

    struct json tools = lenient_member(reply->result, "tools");

    for (struct json tool = {0}; lenient_opens(tools, '[') && lenient_next(tools, &tool);) {
        CLEANUP(buffer_release) struct buffer name = {0};

        if (lenient_text(lenient_member(tool, "name"), &name) == 0)
            tell(client, buffer_text(&name), tool);
    }
}

void tool_info_hear_call(const struct gate_client *client, const char *tool)
{
    if (link_is_watched(client->calls->link))
        tell(client, tool, (struct json){0});
}

void tool_info_repeat(struct call_table *calls)
{
    const cJSON *told = link_is_watched(calls->link) ? calls->tool_info.told : NULL;
    const cJSON *message;

    cJSON_ArrayForEach(message, told)
        link_tell(calls->link, cJSON_Duplicate(message, true));
}

void tool_info_release(struct tool_info *tool_info)
{
    table_release(&tool_info->known, NULL);
    cJSON_Delete(tool_info->told);
}
