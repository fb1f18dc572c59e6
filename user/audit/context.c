#include "audit/context.h"

#include "audit/audit.h"

enum {
    RECALL_SIZE = 4 << 20,
};

struct story story_begin(void)
{
    return (struct story){.sessions.size = RECALL_SIZE, .open.size = RECALL_SIZE, .ended.size = RECALL_SIZE};
}

void story_release(struct story *story)
{
    recall_release(&story->sessions);
    recall_release(&story->open);
    recall_release(&story->ended);
}

static void start_session(struct story *story, const struct entry *entry)
{
    CLEANUP(freep) char *name = entry_text(entry, "name");
    CLEANUP(freep) char *grant = entry_text(entry, "grant");
    size_t name_size = strlen(name) + 1;
    size_t grant_size = strlen(grant) + 1;
    struct story_session *session =
        recall_put(&story->sessions, entry->session, sizeof(*session) + name_size + grant_size);

    session->uid = (uid_t)entry_integer(entry, "uid", 0);
    session->observe = json_type(entry_get(entry, "observe")) == JSON_TRUE;
    session->probed = !entry_says(entry, "mechanism", "none");
    memcpy(session->name, name, name_size);
    session->grant = memcpy(session->name + name_size, grant, grant_size);
}

static struct story_call *find_call(struct story *story, const char *id)
{
    return *id ? recall_get(&story->open, id) ?: recall_get(&story->ended, id) : NULL;
}

static bool runs(const struct story *story, const struct entry *entry)
{
    if (entry_says(entry, "decision", "allow"))
        return true;

    CLEANUP(freep) char *rule = entry_text(entry, "rule");

    return story->session && story->session->observe && !audit_rule_always_holds(rule);
}

static void start_call(struct story *story, const struct entry *entry)
{
    CLEANUP(freep) char *tool = entry_text(entry, "tool");
    size_t size = strlen(tool) + 1;
    struct story_call call = {
        .ran = runs(story, entry),
        .measured = !story->session || story->session->probed,
        .repeated = story->call,
        .marks = story->call ? story->call->marks : 0,
    };

    story->call = recall_put(call.ran ? &story->open : &story->ended, entry->call, sizeof(call) + size);
    *story->call = call;
    memcpy(story->call->tool, tool, size);
}

static void end_call(struct story *story, const struct entry *entry)
{
    size_t size = sizeof(*story->call) + strlen(story->call->tool) + 1;

    if (!story->call->ran || !recall_get(&story->open, entry->call))
        return;
    story->call = memcpy(recall_put(&story->ended, entry->call, size), story->call, size);
    recall_remove(&story->open, entry->call);
}

void story_hear(struct story *story, const struct entry *entry)
{
    if (entry_is(entry, "session.start"))
        start_session(story, entry);
    story->session = recall_get(&story->sessions, entry->session);
    story->call = find_call(story, entry->call);
    if (entry_is(entry, "call.start"))
        start_call(story, entry);
    else if (story->call && entry_is(entry, "call.end"))
        end_call(story, entry);
}

struct story_call *story_next_candidate(struct story *story, const struct entry *entry, struct json *at)
{
    struct json candidates = entry_get(entry, "candidates");

    while (json_type(candidates) == JSON_ARRAY && json_next_item(candidates, at)) {
        char id[ENTRY_ID_SIZE];

        entry_read_id(*at, id);
        story->call = NULL;

        struct story_call *call = find_call(story, id);

        if (call)
            return call;
    }
    return NULL;
}

bool story_is_of(const struct story *story, const char *name)
{
    return !name || (story->session && text_equal(story->session->name, name));
}
