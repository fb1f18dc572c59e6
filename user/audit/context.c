#include "audit/context.h"

#include "audit/audit.h"

enum {
    CACHE_SIZE = 4 << 20,
};

struct audit_context audit_context_begin(void)
{
    return (struct audit_context){
        .sessions.size = CACHE_SIZE, .open.size = CACHE_SIZE, .ended.size = CACHE_SIZE};
}

void audit_context_release(struct audit_context *context)
{
    lru_cache_release(&context->sessions);
    lru_cache_release(&context->open);
    lru_cache_release(&context->ended);
}

static void start_session(struct audit_context *context, const struct record *record)
{
    CLEANUP(freep) char *name = record_text(record, "name");
    CLEANUP(freep) char *grant = record_text(record, "grant");
    size_t name_size = strlen(name) + 1;
    size_t grant_size = strlen(grant) + 1;
    struct audit_context_session *session =
        lru_cache_put(&context->sessions, record->session, sizeof(*session) + name_size + grant_size);

    session->uid = (uid_t)record_integer(record, "uid", 0);
    session->observe = json_type(record_get(record, "observe")) == JSON_TRUE;
    session->probed = !record_says(record, "mechanism", "none");
    session->is_agent = json_type(record_get(record, "agent")) == JSON_STRING;
    memcpy(session->name, name, name_size);
    session->grant = memcpy(session->name + name_size, grant, grant_size);
}

static struct audit_context_call *find_call(struct audit_context *context, const char *id)
{
    return *id ? lru_cache_get(&context->open, id) ?: lru_cache_get(&context->ended, id) : NULL;
}

static bool runs(const struct audit_context *context, const struct record *record)
{
    if (record_says(record, "decision", "allow"))
        return true;

    CLEANUP(freep) char *rule = record_text(record, "rule");
    bool observe = json_type(record_get(record, "observe")) == JSON_TRUE ||
                   (context->session && context->session->observe);

    return observe && !audit_rule_always_holds(rule);
}

static void start_call(struct audit_context *context, const struct record *record)
{
    CLEANUP(freep) char *tool = record_text(record, "tool");
    size_t size = strlen(tool) + 1;
    struct audit_context_call call = {
        .ran = runs(context, record),
        .measured = !context->session || context->session->probed,
        .repeated = context->call,
        .marks = context->call ? context->call->marks : 0,
    };

    context->call =
        lru_cache_put(call.ran ? &context->open : &context->ended, record->call, sizeof(call) + size);
    *context->call = call;
    memcpy(context->call->tool, tool, size);
}

static void end_call(struct audit_context *context, const struct record *record)
{
    size_t size = sizeof(*context->call) + strlen(context->call->tool) + 1;

    if (!context->call->ran || !lru_cache_get(&context->open, record->call))
        return;
    context->call = memcpy(lru_cache_put(&context->ended, record->call, size), context->call, size);
    lru_cache_remove(&context->open, record->call);
}

void audit_context_update(struct audit_context *context, const struct record *record)
{
    if (record_is(record, "session.start"))
        start_session(context, record);
    context->session = lru_cache_get(&context->sessions, record->session);
    context->call = find_call(context, record->call);
    if (record_is(record, "call.start"))
        start_call(context, record);
    else if (context->call && record_is(record, "call.end"))
        end_call(context, record);
}

struct audit_context_call *audit_context_next_candidate(struct audit_context *context,
                                                        const struct record *record, struct json *at)
{
    struct json candidates = record_get(record, "candidates");

    while (json_type(candidates) == JSON_ARRAY && json_next_item(candidates, at)) {
        char id[RECORD_ID_SIZE];

        record_read_id(*at, id);
        context->call = NULL;

        struct audit_context_call *call = find_call(context, id);

        if (call)
            return call;
    }
    return NULL;
}

int64_t audit_context_owner(const struct audit_context *context, const struct record *record)
{
    return record_integer(record, "owner", context->session ? (int64_t)context->session->uid : -1);
}

bool audit_context_is_of(const struct audit_context *context, const char *name)
{
    return !name || (context->session && text_equal(context->session->name, name));
}
