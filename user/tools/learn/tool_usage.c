#include "tools/learn/tool_usage.h"

#include "tools/learn/call_usage.h"

enum {
    MAX_NAME_BYTES = 256 << 10, /* of all tools: escaped, they must fit in a policy */
    MAX_COUNTERS = 32768,
    MARK_SHARED = 1,
};

struct usage_by_tool *usage_by_tool_new(const char *server)
{
    struct usage_by_tool *by_tool = memory_new(1, sizeof(*by_tool));

    by_tool->server = server;
    by_tool->context = audit_context_begin();
    by_tool->counters = counters_new();
    return by_tool;
}

void usage_by_tool_free(struct usage_by_tool *by_tool)
{
    if (!by_tool)
        return;
    audit_context_release(&by_tool->context);
    counters_free(by_tool->counters);
    table_release(&by_tool->by_tool, free);
    free(by_tool->first_server);
    free(by_tool);
}

static struct tool_usage *find(const struct usage_by_tool *by_tool, const struct audit_context_call *call)
{
    return call->ran ? table_get(&by_tool->by_tool, call->tool, strlen(call->tool)) : NULL;
}

static struct tool_usage *add(struct usage_by_tool *by_tool, const char *tool)
{
    size_t length = strlen(tool);

    if (by_tool->tool_count == USAGE_BY_TOOL_MAX_TOOLS || by_tool->name_bytes + length > MAX_NAME_BYTES)
        return NULL;

    struct tool_usage *usage_of_tool = memory_new(1, sizeof(*usage_of_tool) + length + 1);

    memcpy(usage_of_tool->tool, tool, length + 1);
    by_tool->name_bytes += length;
    by_tool->tools[by_tool->tool_count++] = usage_of_tool;
    table_put(&by_tool->by_tool, tool, length, usage_of_tool);
    return usage_of_tool;
}

/* The peak is the smallest `rate_limit` that the counters would have let every call pass. */
static void count_rate(struct usage_by_tool *by_tool, struct tool_usage *usage_of_tool,
                       const struct audit_line *entry)
{
    const struct charge charge = {
        .counter = usage_of_tool->tool, .window = USAGE_BY_TOOL_WINDOW, .amount = 1};
    char party[ENTRY_ID_SIZE];

    record_read_id(record_get(entry, "party"), party);
    counters_sweep(by_tool->counters, entry->time);

    /* A crowd of sessions is counted as one, to bound memory. */
    const char *own = *party ? party : entry->session;
    const char *owner = counters_count(by_tool->counters) < MAX_COUNTERS ? own : "";
    struct window *window = counters_window(by_tool->counters, owner, &charge);

    window_expire(window, entry->time);
    while (!usage_of_tool->peak_rate ||
           window_opening(window, 1, (double)usage_of_tool->peak_rate) != INT64_MIN)
        usage_of_tool->peak_rate++;
    (void)charge_take(&charge, window, entry->time);
}

static void note_server(struct usage_by_tool *by_tool, const struct audit_context_session *session)
{
    if (!session)
        return;
    if (!by_tool->first_server)
        by_tool->first_server = memory_copy(session->name);
    by_tool->mixes_servers |= !text_equal(by_tool->first_server, session->name);
}

static void start_call(struct usage_by_tool *by_tool, const struct audit_line *entry)
{
    const struct audit_context_call *call = by_tool->context.call;

    if (!call->ran)
        return;

    struct tool_usage *usage_of_tool = find(by_tool, call) ?: add(by_tool, call->tool);

    if (!usage_of_tool) {
        by_tool->left_out++;
        return;
    }
    if (!by_tool->calls++)
        by_tool->first_time = entry->time;
    by_tool->last_time = entry->time;
    note_server(by_tool, by_tool->context.session);
    usage_of_tool->calls++;
    usage_of_tool->objected += call->repeated || !record_says(entry, "decision", "allow");
    count_rate(by_tool, usage_of_tool, entry);
}

static void end_call(struct tool_usage *usage_of_tool, const struct audit_context_call *call,
                     const struct audit_line *entry)
{
    if (record_says(entry, "outcome", "stopped")) {
        usage_of_tool->stopped++;
        return;
    }
    if (!call->measured)
        return;

    struct resources usage = usage_read(entry);

    /* `timeout` is not learned, because it would end what a call leaves running. In a log that lacks the time
     * of the reply, the call's whole duration bounds it. */
    if (!resources_has(&usage, RESOURCE_REPLY_TIMEOUT) && resources_has(&usage, RESOURCE_TIMEOUT))
        resources_set(&usage, RESOURCE_REPLY_TIMEOUT, usage.value[RESOURCE_TIMEOUT]);
    usage.given &= ~(1U << RESOURCE_TIMEOUT);
    usage_of_tool->measured++;
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        if (!resources_has(&usage, resource) ||
            (resources_has(&usage_of_tool->peak, resource) &&
             usage.value[resource] <= usage_of_tool->peak.value[resource]))
            continue;
        resources_set(&usage_of_tool->peak, resource, usage.value[resource]);
        memcpy(usage_of_tool->peak_call[resource], entry->call, ENTRY_ID_SIZE);
    }
}

static void note_sharers(struct usage_by_tool *by_tool, const struct audit_line *entry)
{
    struct json at = {0};

    for (struct audit_context_call *call;
         (call = audit_context_next_candidate(&by_tool->context, entry, &at));) {
        struct tool_usage *usage_of_tool = find(by_tool, call);

        if (usage_of_tool && !(call->marks & MARK_SHARED))
            usage_of_tool->shared++;
        call->marks |= MARK_SHARED;
    }
}

void usage_by_tool_hear(struct usage_by_tool *by_tool, const struct audit_line *entry)
{
    struct audit_context *context = &by_tool->context;

    audit_context_hear(context, entry);
    if (entry_is(entry, "lost"))
        by_tool->lost += (uint64_t)record_integer(entry, "count", 0);
    if (!audit_context_is_of(context, by_tool->server))
        return;
    if (entry_is(entry, "call.start")) {
        start_call(by_tool, entry);
    } else if (entry_is(entry, "call.end")) {
        struct tool_usage *usage_of_tool = context->call ? find(by_tool, context->call) : NULL;

        by_tool->orphans += !context->call;
        if (usage_of_tool)
            end_call(usage_of_tool, context->call, entry);
    } else if (entry_is(entry, "process.exit")) {
        note_sharers(by_tool, entry);
    }
}
