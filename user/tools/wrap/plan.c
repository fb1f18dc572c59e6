#include "tools/wrap/plan.h"

#include "base/text.h"

/* Where clients keep their servers. "*" is any key. */
static const char *const places[][5] = {
    {"mcpServers"},        {"servers"},     {"projects", "*", "mcpServers"}, {"mcp", "servers"},
    {"mcp", "mcpServers"}, {"mcp.servers"}, {"settings", "mcp", "servers"},
};

struct search {
    struct plan *plan;
    const struct wrapping *wrapping;
    struct error *error;
    struct json project;
    bool found;
};

static void remark(const struct search *search, struct json name, const char *why)
{
    struct buffer *out = &search->plan->remarks;

    buffer_add_text(out, "left ");
    text_add_printable(out, name.start, name.length);
    if (search->project.length) {
        buffer_add_text(out, " of ");
        text_add_printable(out, search->project.start, search->project.length);
    }
    buffer_add_format(out, " alone: %s\n", why);
}

static int plan_servers(struct search *search, const struct jsonc_node *servers)
{
    struct plan *plan = search->plan;

    search->found = true;
    if (json_type(servers->value) != JSON_OBJECT && json_type(servers->value) != JSON_NULL)
        return jsonc_fault(&plan->config, servers->value.start,
                           "expected an object, with a member for each server", search->error);
    JSONC_FOREACH(server, servers)
    {
        size_t before = plan->patch.count;
        const char *why = NULL;
        int r = entry_plan(&plan->config, server, search->wrapping, &plan->patch, &why, search->error);

        if (r < 0)
            return r;
        if (why)
            remark(search, server->key, why);
        plan->changed += plan->patch.count > before;
    }
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the place is long
static int descend(struct search *search, const struct jsonc_node *node, const char *const *place)
{
    if (!*place)
        return plan_servers(search, node);
    JSONC_FOREACH(member, node)
    {
        bool any = text_equal(*place, "*");

        if (any)
            search->project = member->key;

        int r = any || json_string_is(member->key, *place) ? descend(search, member, place + 1) : 0;

        if (r < 0)
            return r;
    }
    return 0;
}

int plan_make(const char *text, size_t length, const struct wrapping *wrapping, struct plan *plan,
              struct error *error)
{
    struct search search = {.plan = plan, .wrapping = wrapping, .error = error};

    *plan = (struct plan){0};

    int r = jsonc_scan(text, length, &plan->config, error);

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(places); i++) {
        search.project = (struct json){0};
        r = descend(&search, &plan->config.root, places[i]);
    }
    if (r == 0 && !search.found)
        return jsonc_fault(&plan->config, plan->config.root.value.start,
                           "this has no \"mcpServers\" or \"servers\": is it an MCP client's config?", error);
    return r;
}

void plan_release(struct plan *plan)
{
    jsonc_release(&plan->config);
    patch_release(&plan->patch);
    buffer_release(&plan->remarks);
}
