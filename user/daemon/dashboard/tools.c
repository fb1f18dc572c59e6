#include "daemon/dashboard/tools.h"

#include "base/text.h"
#include "daemon/core/client.h"
#include "mcp/tool_class.h"
#include "policy/describe.h"
#include "protocol/fields.h"

enum {
    LONGEST_NAME = 256,
    LONGEST_RULES = 8192,
};

/* The tools of one session. */
struct session_tools {
    TAILQ_HEAD(, tool_entry) tool_entries;
    struct table by_key;
    size_t *user_size;
};

static void tool_entry_free(struct tool_table *tools, struct session_tools *session_tools,
                            struct tool_entry *tool_entry)
{
    TAILQ_REMOVE(&session_tools->tool_entries, tool_entry, link);
    tools->size -= tool_entry->size;
    *session_tools->user_size -= tool_entry->size;
    free(tool_entry->tool);
    free(tool_entry->grant);
    free(tool_entry->class);
    free(tool_entry->guess);
    free(tool_entry->action);
    free(tool_entry->rules);
    free(tool_entry);
}

static bool session_tools_free(void *value, void *tools)
{
    struct session_tools *session_tools = value;

    TAILQ_FOREACH_SAFE(tool_entry, &session_tools->tool_entries, link)
        tool_entry_free(tools, session_tools, tool_entry);
    table_release(&session_tools->by_key, NULL);
    free(session_tools);
    return false;
}

static struct session_tools *session_tools_find(const struct tool_table *tools, const struct session *session)
{
    return table_get(&tools->by_session, session->id, strlen(session->id));
}

static struct session_tools *session_tools_new(struct tool_table *tools, const struct session *session)
{
    struct session_tools *session_tools = memory_new(1, sizeof(*session_tools));

    TAILQ_INIT(&session_tools->tool_entries);
    session_tools->user_size =
        table_get(&tools->sizes, &session->uid, sizeof(uid_t)) ?: memory_new(1, sizeof(size_t));
    table_put(&tools->sizes, &session->uid, sizeof(uid_t), session_tools->user_size);
    table_put(&tools->by_session, session->id, strlen(session->id), session_tools);
    return session_tools;
}

static char *key_of(const char *grant, const char *tool)
{
    return memory_format("%s\n%s", grant ?: "", tool);
}

static char *take_text(struct tool_entry *tool_entry, const cJSON *message, const char *name, size_t most)
{
    const char *text = fields_text(message, name);

    if (!text)
        return NULL;
    tool_entry->size += strnlen(text, most);
    return memory_copy_n(text, strnlen(text, most));
}

static const char *known_risk(const char *text)
{
    for (enum tool_risk risk = RISK_LOW; text && risk <= RISK_CRITICAL; risk++) {
        if (text_equal(text, tool_risk_name(risk)))
            return tool_risk_name(risk);
    }
    return NULL;
}

void tool_table_hear(struct tool_table *tools, const struct session *session, const cJSON *message)
{
    struct resources resources;
    struct error ignored;

    if (!fields_text(message, "tool") ||
        resources_from_json(fields_get(message, "resources"), &resources, &ignored) < 0)
        return;

    struct session_tools *session_tools =
        session_tools_find(tools, session) ?: session_tools_new(tools, session);

    if (tools->size >= TOOL_TABLE_MAX_BYTES || *session_tools->user_size >= TOOL_TABLE_USER_BYTES)
        return;

    struct tool_entry *tool_entry = memory_new(1, sizeof(*tool_entry));

    tool_entry->tool = take_text(tool_entry, message, "tool", LONGEST_NAME);
    tool_entry->grant = take_text(tool_entry, message, "for", LONGEST_NAME);
    tool_entry->class = take_text(tool_entry, message, "class", LONGEST_NAME);
    tool_entry->guess = take_text(tool_entry, message, "guess", LONGEST_NAME);
    tool_entry->action = take_text(tool_entry, message, "action", LONGEST_NAME);
    tool_entry->rules = take_text(tool_entry, message, "rules", LONGEST_RULES);
    tool_entry->risk = known_risk(fields_text(message, "risk"));
    tool_entry->listed = fields_flag(message, "listed");
    tool_entry->resources = resources;

    CLEANUP(freep) char *key = key_of(tool_entry->grant, tool_entry->tool);
    struct tool_entry *earlier = table_put(&session_tools->by_key, key, strlen(key), tool_entry);

    if (earlier)
        tool_entry_free(tools, session_tools, earlier);
    TAILQ_INSERT_TAIL(&session_tools->tool_entries, tool_entry, link);
    tool_entry->size += sizeof(*tool_entry) + strlen(key);
    tools->size += tool_entry->size;
    *session_tools->user_size += tool_entry->size;
}

const struct tool_entry *tool_table_find(const struct tool_table *tools, const struct session *session,
                                         const char *tool)
{
    const struct session_tools *session_tools = session_tools_find(tools, session);
    CLEANUP(freep) char *key = key_of(session->speaker ? session->speaker->grant : NULL, tool);

    return session_tools ? table_get(&session_tools->by_key, key, strlen(key)) : NULL;
}

static cJSON *lines_of(const char *text)
{
    CLEANUP(freep) char *copy = memory_copy(text ?: "");
    cJSON *lines = cJSON_CreateArray();

    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        if (*line)
            cJSON_AddItemToArray(lines, cJSON_CreateString(line + strspn(line, " ")));
    }
    return lines;
}

static cJSON *describe_limits(const struct session *session, const struct tool_entry *tool_entry)
{
    struct limits limits = call_limits(
        session, &(struct call_request){.tool = tool_entry->tool, .resources = tool_entry->resources});
    struct resources defaults = resources_default_call();
    cJSON *described = cJSON_CreateObject();

    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        CLEANUP(buffer_release) struct buffer text = {0};
        uint64_t value = limits_value(&limits, resource);
        bool is_action = resource >= RESOURCE_ON_LIMIT && resource <= RESOURCE_ON_SESSION_END;

        if (value == RESOURCE_UNLIMITED || (is_action && value == defaults.value[resource]) ||
            (!session->budget && resource != RESOURCE_CONCURRENT_CALLS))
            continue;
        resource_format(resource, value, &text);
        fields_add_text(described, resource_name(resource), buffer_text(&text));
    }
    return described;
}

static cJSON *describe(const struct session *session, const struct tool_entry *tool_entry)
{
    const struct policy *ceiling = ceiling_policy(session_ceiling(session));
    CLEANUP(buffer_release) struct buffer rules = {0};
    cJSON *item = cJSON_CreateObject();

    if (ceiling)
        policy_describe_rules(ceiling, tool_entry->tool, &rules);
    fields_add_text(item, "name", session->name);
    fields_add_text(item, "grant", tool_entry->grant ?: session->grant);
    fields_add_integer(item, "uid", session->uid);
    fields_add_flag(item, "observe", session->observe);
    fields_add_text(item, "tool", tool_entry->tool);
    fields_add_text(item, "class", tool_entry->class);
    fields_add_text(item, "risk", tool_entry->risk);
    fields_add_text(item, "guess", tool_entry->guess);
    fields_add_text(item, "action", tool_entry->action);
    fields_add(item, "rules", lines_of(tool_entry->rules));
    fields_add_text(item, "ceiling_action", ceiling ? policy_tool_action(ceiling, tool_entry->tool) : NULL);
    fields_add(item, "ceiling_rules", lines_of(rules.data));
    fields_add(item, "limits", describe_limits(session, tool_entry));
    return item;
}

void tool_table_describe(const struct tool_table *tools, const struct connection *viewer, cJSON *answer)
{
    cJSON *list = cJSON_CreateArray();
    const struct session *session;
    int64_t count = 0;

    TAILQ_FOREACH(session, &viewer->daemon->sessions, link) {
        const struct session_tools *session_tools =
            connection_owns(viewer, session) ? session_tools_find(tools, session) : NULL;

        for (const struct tool_entry *tool_entry = session_tools ? TAILQ_FIRST(&session_tools->tool_entries)
                                                                 : NULL;
             tool_entry; tool_entry = TAILQ_NEXT(tool_entry, link)) {
            if (++count <= TOOL_TABLE_MAX_SHOWN)
                cJSON_AddItemToArray(list, describe(session, tool_entry));
        }
    }
    fields_add(answer, "tools", list);
    fields_add_integer(answer, "left_out", count > TOOL_TABLE_MAX_SHOWN ? count - TOOL_TABLE_MAX_SHOWN : 0);
}

void tool_table_forget(struct tool_table *tools, const struct session *session)
{
    struct session_tools *session_tools = table_remove(&tools->by_session, session->id, strlen(session->id));

    if (session_tools)
        (void)session_tools_free(session_tools, tools);
}

void tool_table_release(struct tool_table *tools)
{
    table_filter(&tools->by_session, session_tools_free, tools);
    table_release(&tools->by_session, NULL);
    table_release(&tools->sizes, free);
}
