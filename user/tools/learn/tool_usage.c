#include "tools/learn/tool_usage.h"

#include "tools/learn/call_usage.h"

enum {
    MAX_NAME_BYTES = 256 << 10, /* of all tools: escaped, they must fit in a policy */
    MAX_COUNTERS = 32768,
    MARK_SHARED = 1,
};

struct habits *habits_new(const char *server)
{
    struct habits *habits = memory_new(1, sizeof(*habits));

    habits->server = server;
    habits->story = story_begin();
    habits->counters = counters_new();
    return habits;
}

void habits_free(struct habits *habits)
{
    if (!habits)
        return;
    story_release(&habits->story);
    counters_free(habits->counters);
    table_release(&habits->by_tool, free);
    free(habits->first_server);
    free(habits);
}

static struct habit *find(const struct habits *habits, const struct story_call *call)
{
    return call->ran ? table_get(&habits->by_tool, call->tool, strlen(call->tool)) : NULL;
}

static struct habit *add(struct habits *habits, const char *tool)
{
    size_t length = strlen(tool);

    if (habits->tool_count == HABITS_MAX_TOOLS || habits->name_bytes + length > MAX_NAME_BYTES)
        return NULL;

    struct habit *habit = memory_new(1, sizeof(*habit) + length + 1);

    memcpy(habit->tool, tool, length + 1);
    habits->name_bytes += length;
    habits->tools[habits->tool_count++] = habit;
    table_put(&habits->by_tool, tool, length, habit);
    return habit;
}

/* The peak is the smallest `rate_limit` that the counters would have let every call pass. */
static void count_rate(struct habits *habits, struct habit *habit, const struct entry *entry)
{
    const struct charge charge = {.counter = habit->tool, .window = HABITS_WINDOW, .amount = 1};
    char party[ENTRY_ID_SIZE];

    entry_read_id(entry_get(entry, "party"), party);
    counters_sweep(habits->counters, entry->time);

    /* A crowd of sessions is counted as one, to bound memory. */
    const char *own = *party ? party : entry->session;
    const char *owner = counters_count(habits->counters) < MAX_COUNTERS ? own : "";
    struct window *window = counters_window(habits->counters, owner, &charge);

    window_expire(window, entry->time);
    while (!habit->peak_rate || window_opening(window, 1, (double)habit->peak_rate) != INT64_MIN)
        habit->peak_rate++;
    (void)charge_take(&charge, window, entry->time);
}

static void note_server(struct habits *habits, const struct story_session *session)
{
    if (!session)
        return;
    if (!habits->first_server)
        habits->first_server = memory_copy(session->name);
    habits->mixes_servers |= !text_equal(habits->first_server, session->name);
}

static void start_call(struct habits *habits, const struct entry *entry)
{
    const struct story_call *call = habits->story.call;

    if (!call->ran)
        return;

    struct habit *habit = find(habits, call) ?: add(habits, call->tool);

    if (!habit) {
        habits->left_out++;
        return;
    }
    if (!habits->calls++)
        habits->first_time = entry->time;
    habits->last_time = entry->time;
    note_server(habits, habits->story.session);
    habit->calls++;
    habit->objected += call->repeated || !entry_says(entry, "decision", "allow");
    count_rate(habits, habit, entry);
}

static void end_call(struct habit *habit, const struct story_call *call, const struct entry *entry)
{
    if (entry_says(entry, "outcome", "stopped")) {
        habit->stopped++;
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
    habit->measured++;
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        if (!resources_has(&usage, resource) ||
            (resources_has(&habit->peak, resource) && usage.value[resource] <= habit->peak.value[resource]))
            continue;
        resources_set(&habit->peak, resource, usage.value[resource]);
        memcpy(habit->peak_call[resource], entry->call, ENTRY_ID_SIZE);
    }
}

static void note_sharers(struct habits *habits, const struct entry *entry)
{
    struct json at = {0};

    for (struct story_call *call; (call = story_next_candidate(&habits->story, entry, &at));) {
        struct habit *habit = find(habits, call);

        if (habit && !(call->marks & MARK_SHARED))
            habit->shared++;
        call->marks |= MARK_SHARED;
    }
}

void habits_hear(struct habits *habits, const struct entry *entry)
{
    struct story *story = &habits->story;

    story_hear(story, entry);
    if (entry_is(entry, "lost"))
        habits->lost += (uint64_t)entry_integer(entry, "count", 0);
    if (!story_is_of(story, habits->server))
        return;
    if (entry_is(entry, "call.start")) {
        start_call(habits, entry);
    } else if (entry_is(entry, "call.end")) {
        struct habit *habit = story->call ? find(habits, story->call) : NULL;

        habits->orphans += !story->call;
        if (habit)
            end_call(habit, story->call, entry);
    } else if (entry_is(entry, "process.exit")) {
        note_sharers(habits, entry);
    }
}
