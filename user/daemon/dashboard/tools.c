#include "daemon/dashboard/tools.h"

#include "base/text.h"
#include "daemon/core/client.h"
#include "daemon/dashboard/binding_limits.h"
#include "mcp/tool_class.h"
#include "policy/describe.h"
#include "protocol/fields.h"
#include "sandbox/limits.h"

enum {
    LONGEST_NAME = 256,
    LONGEST_RULES = 8192,
};

/* The tools of one session. */
struct session_tools {
    TAILQ_HEAD(, tool_entry) entries;
    struct table by_key;
    size_t *user_size;
};

static void tool_entry_free(struct tool_table *tools, struct session_tools *known, struct tool_entry *entry)
{
    TAILQ_REMOVE(&known->entries, entry, link);
    tools->size -= entry->size;
    *known->user_size -= entry->size;
    free(entry->tool);
    free(entry->grant);
    free(entry->class);
    free(entry->guess);
    free(entry->action);
    free(entry->rules);
    free(entry->sandbox_limits);
    free(entry);
}

static bool session_tools_free(void *value, void *tools)
{
    struct session_tools *known = value;

    TAILQ_FOREACH_SAFE(entry, &known->entries, link)
        tool_entry_free(tools, known, entry);
    table_release(&known->by_key, NULL);
    free(known);
    return false;
}

static struct session_tools *session_tools_find(const struct tool_table *tools, const struct session *session)
{
    return table_get(&tools->by_session, session->id, strlen(session->id));
}

static struct session_tools *session_tools_new(struct tool_table *tools, const struct session *session)
{
    struct session_tools *known = memory_new(1, sizeof(*known));

    TAILQ_INIT(&known->entries);
    known->user_size =
        table_get(&tools->sizes, &session->uid, sizeof(uid_t)) ?: memory_new(1, sizeof(size_t));
    table_put(&tools->sizes, &session->uid, sizeof(uid_t), known->user_size);
    table_put(&tools->by_session, session->id, strlen(session->id), known);
    return known;
}

static char *key_of(const char *grant, const char *tool)
{
    return memory_format("%s\n%s", grant ?: "", tool);
}

static char *take_text(struct tool_entry *entry, const char *text, size_t most)
{
    char *copy = text_copy_fitting(text, most);

    entry->size += copy ? strlen(copy) : 0;
    return copy;
}

static const char *known_risk(const char *text)
{
    for (enum tool_risk risk = RISK_LOW; text && risk <= RISK_CRITICAL; risk++) {
        if (text_equal(text, tool_risk_name(risk)))
            return tool_risk_name(risk);
    }
    return NULL;
}

void tool_table_add(struct tool_table *tools, const struct session *session, const struct tool_message *tool)
{
    if (!tool->name)
        return;

    struct session_tools *known = session_tools_find(tools, session) ?: session_tools_new(tools, session);

    if (tools->size >= TOOL_TABLE_MAX_BYTES || *known->user_size >= TOOL_TABLE_USER_BYTES)
        return;

    struct tool_entry *entry = memory_new(1, sizeof(*entry));

    entry->tool = take_text(entry, tool->name, LONGEST_NAME);
    entry->grant = take_text(entry, tool->grant, LONGEST_NAME);
    entry->class = take_text(entry, tool->class, LONGEST_NAME);
    entry->guess = take_text(entry, tool->guess, LONGEST_NAME);
    entry->action = take_text(entry, tool->action, LONGEST_NAME);
    entry->rules = take_text(entry, tool->rules, LONGEST_RULES);
    entry->sandbox_limits = take_text(entry, tool->sandbox_limits, LONGEST_RULES);
    entry->risk = known_risk(tool->risk);
    entry->listed = tool->listed;
    entry->resources = tool->resources;

    CLEANUP(freep) char *key = key_of(entry->grant, entry->tool);
    struct tool_entry *earlier = table_put(&known->by_key, key, strlen(key), entry);

    if (earlier)
        tool_entry_free(tools, known, earlier);
    TAILQ_INSERT_TAIL(&known->entries, entry, link);
    entry->size += sizeof(*entry) + strlen(key);
    tools->size += entry->size;
    *known->user_size += entry->size;
}

const struct tool_entry *tool_table_find(const struct tool_table *tools, const struct session *session,
                                         const char *grant, const char *tool)
{
    const struct session_tools *known = session_tools_find(tools, session);
    CLEANUP(freep) char *key = key_of(grant, tool);

    return known ? table_get(&known->by_key, key, strlen(key)) : NULL;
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

static cJSON *describe_limits(const struct session *session, const struct tool_entry *entry)
{
    struct limits limits =
        call_limits(session, &(struct call_request){.tool = entry->tool, .resources = entry->resources});
    struct resources defaults = resources_default_call();
    cJSON *described = cJSON_CreateObject();

    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        CLEANUP(buffer_release) struct buffer text = {0};
        uint64_t value = limits_value(&limits, resource);

        if (value == RESOURCE_UNLIMITED ||
            (resource_is_action(resource) && value == defaults.value[resource]) ||
            (!session->budget && resource != RESOURCE_CONCURRENT_CALLS))
            continue;
        resource_format(resource, value, &text);
        fields_add_text(described, resource_name(resource), buffer_text(&text));
    }
    return described;
}

char *tool_ceiling_sandbox_limits(const struct session *session, const char *tool)
{
    struct buffer lines = {0};

    sandbox_limits_describe(ceiling_policy(session_ceiling(session)), tool, &lines);
    return lines.data;
}

static cJSON *describe_binding_limits(const struct session *session, const struct tool_entry *entry)
{
    struct limits own =
        call_limits(session, &(struct call_request){.tool = entry->tool, .resources = entry->resources});
    CLEANUP(binding_limits_release) struct binding_limits list = {0};
    CLEANUP(freep) char *of_ceiling = tool_ceiling_sandbox_limits(session, entry->tool);

    binding_limits_read(&list, session, entry->tool, &own);

    cJSON *described = binding_limits_describe(&list);

    binding_limits_add_sandboxes(described, entry->sandbox_limits, false, session->observe);
    binding_limits_add_sandboxes(described, of_ceiling, true, false);
    return described;
}

static cJSON *describe(const struct session *session, const struct tool_entry *entry)
{
    const struct policy *ceiling = ceiling_policy(session_ceiling(session));
    CLEANUP(buffer_release) struct buffer rules = {0};
    cJSON *item = cJSON_CreateObject();

    if (ceiling)
        policy_describe_rules(ceiling, entry->tool, &rules);
    fields_add_text(item, "session", session->id);
    fields_add_text(item, "name", session->name);
    fields_add_text(item, "grant", entry->grant ?: session->own_client.grant);
    fields_add_integer(item, "uid", session->uid);
    fields_add_flag(item, "observe", session->observe);
    fields_add_text(item, "tool", entry->tool);
    fields_add_text(item, "class", entry->class);
    fields_add_text(item, "risk", entry->risk);
    fields_add_text(item, "guess", entry->guess);
    fields_add_text(item, "action", entry->action);
    fields_add(item, "rules", lines_of(entry->rules));
    fields_add_text(item, "ceiling_action", ceiling ? policy_tool_action(ceiling, entry->tool) : NULL);
    fields_add(item, "ceiling_rules", lines_of(rules.data));
    fields_add(item, "limits", describe_limits(session, entry));
    fields_add(item, "binding", describe_binding_limits(session, entry));
    return item;
}

void tool_table_describe(const struct tool_table *tools, const struct connection *viewer, cJSON *answer)
{
    cJSON *list = cJSON_CreateArray();
    const struct session *session;
    int64_t count = 0;

    TAILQ_FOREACH(session, &viewer->daemon->sessions, link) {
        const struct session_tools *known =
            connection_owns(viewer, session) ? session_tools_find(tools, session) : NULL;

        for (const struct tool_entry *entry = known ? TAILQ_FIRST(&known->entries) : NULL; entry;
             entry = TAILQ_NEXT(entry, link)) {
            if (++count <= TOOL_TABLE_MAX_SHOWN)
                cJSON_AddItemToArray(list, describe(session, entry));
        }
    }
    fields_add(answer, "tools", list);
    fields_add_integer(answer, "left_out", count > TOOL_TABLE_MAX_SHOWN ? count - TOOL_TABLE_MAX_SHOWN : 0);
}

void tool_table_forget(struct tool_table *tools, const struct session *session)
{
    struct session_tools *known = table_remove(&tools->by_session, session->id, strlen(session->id));

    if (known)
        (void)session_tools_free(known, tools);
}

void tool_table_release(struct tool_table *tools)
{
    table_filter(&tools->by_session, session_tools_free, tools);
    table_release(&tools->by_session, NULL);
    table_release(&tools->sizes, free);
}
