#include "tools/learn/tool_usage.h"

#include "tools/learn/call_programs.h"
#include "tools/learn/call_usage.h"

enum {
    MAX_NAME_BYTES = 256 << 10, /* of all tools: escaped, they must fit in a policy */
    MAX_COUNTERS = 32768,
    MAX_NESTED = 4096,
    MARK_SHARED = 1 << 0,
    MARK_OF_AGENT = 1 << 1,
};

struct usage_by_tool *usage_by_tool_new(const char *server)
{
    struct usage_by_tool *by_tool = memory_new(1, sizeof(*by_tool));

    by_tool->server = server;
    by_tool->context = audit_context_begin();
    by_tool->counters = counters_new();
    by_tool->uncovered = memory_new(1, sizeof(*by_tool->uncovered) + 1);
    by_tool->executed = call_programs_begin();
    return by_tool;
}

void usage_by_tool_free(struct usage_by_tool *by_tool)
{
    if (!by_tool)
        return;
    audit_context_release(&by_tool->context);
    counters_free(by_tool->counters);
    table_release(&by_tool->by_name, free);
    table_release(&by_tool->nested, free);
    lru_cache_release(&by_tool->executed);
    free(by_tool->uncovered);
    free(by_tool->first_server);
    free(by_tool);
}

static struct tool_usage *find(const struct usage_by_tool *by_tool, const struct audit_context_call *call)
{
    bool counts = call->ran && (!by_tool->is_agent || call->marks & MARK_OF_AGENT);

    return counts ? table_get(&by_tool->by_name, call->tool, strlen(call->tool)) : NULL;
}

static struct tool_usage *add(struct usage_by_tool *by_tool, const char *tool)
{
    size_t length = strlen(tool);

    if (by_tool->tool_count == USAGE_BY_TOOL_MAX_TOOLS || by_tool->name_bytes + length > MAX_NAME_BYTES)
        return NULL;

    struct tool_usage *usage = memory_new(1, sizeof(*usage) + length + 1);

    memcpy(usage->tool, tool, length + 1);
    by_tool->name_bytes += length;
    by_tool->tools[by_tool->tool_count++] = usage;
    table_put(&by_tool->by_name, tool, length, usage);
    return usage;
}

/* The peak is the smallest `rate_limit` that the counters would have let every call pass. */
static void count_rate(struct usage_by_tool *by_tool, struct tool_usage *usage, const struct record *record)
{
    const struct charge charge = {.counter = usage->tool, .window = USAGE_BY_TOOL_WINDOW_MS, .amount = 1};
    char client[RECORD_ID_SIZE];

    record_read_id(record_get(record, "party"), client);
    counters_sweep(by_tool->counters, record->time);

    /* Beyond MAX_COUNTERS, all sessions are counted as one, to bound memory. */
    const char *own = *client ? client : record->session;
    const char *owner = counters_count(by_tool->counters) < MAX_COUNTERS ? own : "";
    struct window *window = counters_window(by_tool->counters, owner, &charge);

    window_expire(window, record->time);
    while (!usage->peak_rate || window_opening(window, 1, (double)usage->peak_rate) != INT64_MIN)
        usage->peak_rate++;
    (void)charge_take(&charge, window, record->time);
}

static void note_server(struct usage_by_tool *by_tool, const struct audit_context_session *session)
{
    if (!session)
        return;
    if (!by_tool->first_server)
        by_tool->first_server = memory_copy(session->name);
    by_tool->mixes_servers |= !text_equal(by_tool->first_server, session->name);
}

static void drop_server_calls(struct usage_by_tool *by_tool)
{
    table_release(&by_tool->by_name, free);
    free(TAKE(by_tool->first_server));
    by_tool->server_calls = by_tool->calls + by_tool->left_out;
    by_tool->calls = by_tool->left_out = 0;
    by_tool->tool_count = by_tool->name_bytes = 0;
    by_tool->mixes_servers = false;
}

static void start_call(struct usage_by_tool *by_tool, const struct record *record)
{
    struct audit_context_call *call = by_tool->context.call;
    bool is_of_agent = by_tool->context.session && by_tool->context.session->is_agent;

    if (!call->ran)
        return;
    if (is_of_agent && !by_tool->is_agent)
        drop_server_calls(by_tool);
    by_tool->is_agent |= is_of_agent;
    call->marks |= is_of_agent ? MARK_OF_AGENT : 0;
    if (by_tool->is_agent && !is_of_agent) {
        by_tool->server_calls++;
        return;
    }

    struct tool_usage *usage = find(by_tool, call) ?: add(by_tool, call->tool);

    if (!usage) {
        by_tool->left_out++;
        return;
    }
    if (!by_tool->calls++)
        by_tool->first_time = record->time;
    by_tool->last_time = record->time;
    note_server(by_tool, by_tool->context.session);
    usage->calls++;
    usage->objected += call->repeated || !record_says(record, "decision", "allow");
    if (!is_of_agent)
        count_rate(by_tool, usage, record);
}

static void credit(struct tool_usage *usage, const struct record *record, bool is_repeat)
{
    struct resources used = usage_read(record);

    /* `timeout` is not learned, because it would end what a call leaves running. In a log that lacks the time
     * of the reply, the call's whole duration bounds it. */
    if (!resources_has(&used, RESOURCE_REPLY_TIMEOUT) && resources_has(&used, RESOURCE_TIMEOUT))
        resources_set(&used, RESOURCE_REPLY_TIMEOUT, used.value[RESOURCE_TIMEOUT]);
    used.given &= ~(1U << RESOURCE_TIMEOUT);
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        if (!resources_has(&used, resource))
            continue;
        usage->measured[resource]++;
        usage->repeats[resource] += is_repeat;
        if (resources_has(&usage->peak, resource) && used.value[resource] <= usage->peak.value[resource])
            continue;
        resources_set(&usage->peak, resource, used.value[resource]);
        memcpy(usage->peak_call[resource], record->call, RECORD_ID_SIZE);
    }
}

static void credit_nested(struct usage_by_tool *by_tool, const char *program, const struct record *record)
{
    size_t length = strlen(program);
    struct tool_usage *usage = table_get(&by_tool->nested, program, length);

    if (!usage && length && by_tool->nested.count < MAX_NESTED) {
        usage = memory_new(1, sizeof(*usage) + 1);
        table_put(&by_tool->nested, program, length, usage);
    }
    if (usage)
        credit(usage, record, false);
}

static void credit_programs(struct usage_by_tool *by_tool, const struct buffer *covering,
                            const struct record *record)
{
    const struct executed_programs *executed = lru_cache_get(&by_tool->executed, record->call);

    for (size_t at = 0; at < covering->length; at += strlen(covering->data + at) + 1) {
        const char *name = covering->data + at;
        struct tool_usage *usage = table_get(&by_tool->by_name, name, strlen(name)) ?: add(by_tool, name);

        /* A program for which the policy has no room will run under `resources.call`. */
        credit(usage ?: by_tool->uncovered, record, at > 0);
    }
    for (struct executed_program one = {0}; call_programs_next_executed(executed, &one);) {
        if (call_programs_include(covering, one.name))
            continue;
        credit_nested(by_tool, one.name, record);
        credit_nested(by_tool, one.interpreter, record);
    }
}

static void end_call(struct usage_by_tool *by_tool, struct tool_usage *usage, const struct record *record)
{
    CLEANUP(buffer_release) struct buffer covering = {0};

    if (record_says(record, "outcome", "stopped")) {
        usage->stopped++;
        return;
    }
    if (!by_tool->context.call->measured)
        return;
    if (!by_tool->is_agent ||
        !call_programs_read_covering(record, lru_cache_get(&by_tool->executed, record->call), &covering))
        credit(usage, record, false);
    else if (covering.length)
        credit_programs(by_tool, &covering, record);
    else
        credit(by_tool->uncovered, record, false);
}

static void note_shared_job(struct usage_by_tool *by_tool, const struct record *record)
{
    struct json at = {0};

    for (struct audit_context_call *call;
         (call = audit_context_next_candidate(&by_tool->context, record, &at));) {
        struct tool_usage *usage = find(by_tool, call);

        if (usage && !(call->marks & MARK_SHARED))
            usage->shared++;
        call->marks |= MARK_SHARED;
    }
}

void usage_by_tool_add_record(struct usage_by_tool *by_tool, const struct record *record)
{
    struct audit_context *context = &by_tool->context;

    audit_context_update(context, record);
    if (record_is(record, "lost"))
        by_tool->lost += (uint64_t)record_integer(record, "count", 0);
    if (!audit_context_is_of(context, by_tool->server))
        return;
    if (record_is(record, "call.start")) {
        start_call(by_tool, record);
    } else if (record_is(record, "call.end")) {
        struct tool_usage *usage = context->call ? find(by_tool, context->call) : NULL;

        by_tool->orphans += !context->call;
        if (usage)
            end_call(by_tool, usage, record);
        lru_cache_remove(&by_tool->executed, record->call);
    } else if (record_is(record, "process.exec")) {
        if (context->call && context->call->marks & MARK_OF_AGENT)
            call_programs_add_exec(&by_tool->executed, record);
    } else if (record_is(record, "process.exit")) {
        note_shared_job(by_tool, record);
    }
}
