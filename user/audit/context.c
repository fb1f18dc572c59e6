#include "audit/context.h"

#include "audit/audit.h"

enum {
    LRU_CACHE_SIZE = 4 << 20,
};

struct audit_context audit_context_begin(void)
{
    return (struct audit_context){
        .sessions.size = LRU_CACHE_SIZE, .open.size = LRU_CACHE_SIZE, .ended.size = LRU_CACHE_SIZE};
}

void audit_context_release(struct audit_context *context)
{
    lru_cache_release(&context->sessions);
    lru_cache_release(&context->open);
    lru_cache_release(&context->ended);
}

static void start_session(struct audit_context *context, const struct audit_line *entry)
{
    CLEANUP(freep) char *name = record_text(entry, "name");
    CLEANUP(freep) char *grant = record_text(entry, "grant");
    size_t name_size = strlen(name) + 1;
    size_t grant_size = strlen(grant) + 1;
    struct audit_context_session *session =
        lru_cache_put(&context->sessions, entry->session, sizeof(*session) + name_size + grant_size);

    session->uid = (uid_t)record_integer(entry, "uid", 0);
    session->observe = json_type(record_get(entry, "observe")) == JSON_TRUE;
    session->probed = !record_says(entry, "mechanism", "none");
    memcpy(session->name, name, name_size);
    session->grant = memcpy(session->name + name_size, grant, grant_size);
}

static struct audit_context_call *find_call(struct audit_context *context, const char *id)
{
    return *id ? lru_cache_get(&context->open, id) ?: lru_cache_get(&context->ended, id) : NULL;
}

static bool runs(const struct audit_context *context, const struct audit_line *entry)
{
    if (record_says(entry, "decision", "allow"))
        return true;

    CLEANUP(freep) char *rule = record_text(entry, "rule");

    return context->session && context->session->observe && !audit_rule_always_holds(rule);
}

static void start_call(struct audit_context *context, const struct audit_line *entry)
{
    CLEANUP(freep) char *tool = record_text(entry, "tool");
    size_t size = strlen(tool) + 1;
    struct audit_context_call call = {
        .ran = runs(context, entry),
        .measured = !context->session || context->session->probed,
        .repeated = context->call,
        .marks = context->call ? context->call->marks : 0,
    };

    context->call =
        lru_cache_put(call.ran ? &context->open : &context->ended, entry->call, sizeof(call) + size);
    *context->call = call;
    memcpy(context->call->tool, tool, size);
}

static void end_call(struct audit_context *context, const struct audit_line *entry)
{
    size_t size = sizeof(*context->call) + strlen(context->call->tool) + 1;

    if (!context->call->ran || !lru_cache_get(&context->open, entry->call))
        return;
    context->call = memcpy(lru_cache_put(&context->ended, entry->call, size), context->call, size);
    lru_cache_remove(&context->open, entry->call);
}

void audit_context_hear(struct audit_context *context, const struct audit_line *entry)
{
    if (entry_is(entry, "session.start"))
        start_session(context, entry);
    context->session = lru_cache_get(&context->sessions, entry->session);
    context->call = find_call(context, entry->call);
    if (entry_is(entry, "call.start"))
        start_call(context, entry);
    else if (context->call && entry_is(entry, "call.end"))
        end_call(context, entry);
}

struct audit_context_call *audit_context_next_candidate(struct audit_context *context,
                                                        const struct audit_line *entry, struct json *at)
{
    struct json candidates = record_get(entry, "candidates");

    while (json_type(candidates) == JSON_ARRAY && json_next_item(candidates, at)) {
        char id[ENTRY_ID_SIZE];

        record_read_id(*at, id);
        context->call = NULL;

        struct audit_context_call *call = find_call(context, id);

        if (call)
            return call;
    }
    return NULL;
}

bool audit_context_is_of(const struct audit_context *context, const char *name)
{
    return !name || (context->session && text_equal(context->session->name, name));
}
