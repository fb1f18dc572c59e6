#include "dashboard/history.h"

#include <stdio.h>
#include <sys/param.h>

#include "control/fields.h"
#include "daemon/party.h"
#include "util/clock.h"
#include "util/text.h"

enum {
    LONGEST_STOP = 1024,
    LONGEST_COMMAND = 128,
    MAX_CANDIDATES = 8,
};

struct story *history_find(const struct history *history, const char *id)
{
    return id ? table_get(&history->by_id, id, strlen(id)) : NULL;
}

static void story_free(struct history *history, struct story *story)
{
    TAILQ_REMOVE(&history->stories, story, link);
    if (story->over)
        TAILQ_REMOVE(&history->over, story, over_link);
    table_remove(&history->by_id, story->id, strlen(story->id));
    history->size -= story->size;
    trace_release(&story->trace);
    offspring_release(&story->offspring);
    cJSON_Delete(story->approval);
    cJSON_Delete(story->limit);
    free(story->name);
    free(story->grant);
    free(story->tool);
    free(story->rule);
    free(story->command);
    free(story->stopped);
    free(story);
}

static void weigh(struct history *history, struct story *story)
{
    history->size -= story->size;
    story->size = story->trace.capacity * sizeof(struct point) + story->offspring.size;
    history->size += story->size;
}

static bool is_full(const struct history *history)
{
    return history->by_id.count >= HISTORY_MAX_CALLS || history->size >= HISTORY_MAX_BYTES;
}

/* Returns whether there is room now. */
static bool forget_oldest(struct history *history)
{
    TAILQ_FOREACH_SAFE(story, &history->over, over_link) {
        if (!is_full(history))
            break;
        story_free(history, story);
    }
    return !is_full(history);
}

static char *copy_start(const char *text, size_t most)
{
    return text ? memory_copy_n(text, strnlen(text, most)) : NULL;
}

static struct story *story_new(struct history *history, const struct session *session, const char *id,
                               const char *tool)
{
    struct story *story = memory_new(1, sizeof(*story));

    (void)snprintf(story->id, sizeof(story->id), "%s", id);
    memcpy(story->session, session->id, sizeof(story->session));
    story->uid = session->uid;
    story->name = memory_copy(session->name ?: "");
    story->grant = memory_copy(party_grant(session) ?: "");
    story->tool = copy_start(tool, HISTORY_LONGEST_TEXT);
    story->date = clock_wall();
    story->began = clock_monotonic();
    TAILQ_INSERT_TAIL(&history->stories, story, link);
    table_put(&history->by_id, id, strlen(id), story);
    return story;
}

static void finish(struct history *history, struct story *story, const char *state)
{
    story->state = state;
    story->level = (struct level){0};
    story->ended = clock_monotonic();
    if (!story->over)
        TAILQ_INSERT_TAIL(&history->over, story, over_link);
    story->over = true;
}

static struct level level_of(const struct budget *budget)
{
    if (!budget)
        return (struct level){0};
    return (struct level){(uint32_t)MAX(0, budget_use(budget, METER_PROCESSES)),
                          (uint32_t)MAX(0, budget_use(budget, METER_MEMORY))};
}

static uint32_t peak_of(const struct story *story, const struct call *call, enum meter meter)
{
    uint32_t known = meter == METER_MEMORY ? story->peak.pages : story->peak.processes;

    return MAX(known, MAX(call->budget ? call->budget->peak[meter] : 0, call->turn.peak[meter]));
}

static void read_call(struct story *story, const struct call *call)
{
    story->state = call->stopped ? "stopped" : call->outcome ? "answered" : "running";
    story->admitted = call->started;
    story->fenced = call->session->budget;
    story->limits = call->allowance.resources;
    story->level = level_of(call->budget);
    story->peak = (struct level){peak_of(story, call, METER_PROCESSES), peak_of(story, call, METER_MEMORY)};
    story->cpu_ms =
        ((call->budget ? budget_use(call->budget, METER_CPU) : call->cpu_used) + call->turn.cpu_used) / 1000;
    if (!story->stopped)
        story->stopped = copy_start(call->stopped, LONGEST_STOP);
}

static void sample(struct history *history, struct story *story, int64_t now)
{
    trace_add(&story->trace, now - story->admitted, story->level, story->peak);
    story->peak = story->trace.peak;
    weigh(history, story);
}

static void refresh_call(struct history *history, const struct call *call)
{
    struct story *story = history_find(history, call->id);

    if (!story && !is_full(history)) {
        story = story_new(history, call->session, call->id, call->tool);
        story->date -= story->began - call->started;
        story->began = call->started;
    }
    if (story && !story->over)
        read_call(story, call);
}

static void refresh_session(struct history *history, const struct session *session)
{
    const struct call *call;
    const struct job *job;

    TAILQ_FOREACH(call, &session->unlogged, unlogged_link)
        refresh_call(history, call);
    TAILQ_FOREACH(call, &session->in_flight, link)
        refresh_call(history, call);
    /* These stay under the pool's budget. */
    TAILQ_FOREACH(job, &session->jobs, link) {
        struct story *story = job->turn.call && !job->call ? history_find(history, job->turn.call->id) : NULL;

        if (story && !story->over) {
            story->level.processes += level_of(job->budget).processes;
            story->level.pages += level_of(job->budget).pages;
        }
    }
}

void history_refresh(struct history *history)
{
    int64_t now = clock_monotonic();
    int64_t next = INT64_MAX;
    const struct session *session;
    struct story *story;

    TAILQ_FOREACH(session, &history->daemon->sessions, link)
        refresh_session(history, session);
    TAILQ_FOREACH(story, &history->stories, link) {
        if (story->over || !story->fenced)
            continue;
        if (story->admitted + story->trace.due <= now)
            sample(history, story, now);
        next = MIN(next, story->admitted + story->trace.due);
    }
    if (next == INT64_MAX)
        evtimer_del(history->timer);
    else
        daemon_set_deadline(history->timer, now, (uint64_t)MAX(TRACE_SHORTEST_STEP, next - now));
    history->soon = next - now <= TRACE_SHORTEST_STEP;
}

DEFINE_CALLBACK(on_timer, history_refresh)

const struct story *history_start(struct history *history, const struct session *session, const cJSON *record,
                                  const char *risk)
{
    const char *id = fields_text(record, "call");
    const char *rule = fields_text(record, "rule");
    const struct call *call = TAILQ_LAST(&session->in_flight, call_list);
    struct story *story = history_find(history, id);

    if (story && story->over)
        story_free(history, TAKE(story));
    if (!story && !forget_oldest(history))
        story_free(history, TAILQ_FIRST(&history->stories));
    story = story ?: story_new(history, session, id, fields_text(record, "tool"));
    story->risk = risk;
    if (rule) {
        free(story->rule);
        story->rule = copy_start(rule, HISTORY_LONGEST_TEXT);
    }
    if (!call || !text_equal(call->id, id)) {
        story->state = "held";
        if (!text_equal(fields_text(record, "decision"), "hold"))
            finish(history, story, "denied");
        return story;
    }
    story->observed = rule && session->observe;
    read_call(story, call);
    if (story->fenced && !history->soon) {
        history->soon = true;
        evtimer_add(history->timer, CLOCK_DELAY(TRACE_SHORTEST_STEP));
    }
    return story;
}

static const struct call *find_call(const struct session *session, const char *id)
{
    const struct call *call;

    TAILQ_FOREACH(call, &session->unlogged, unlogged_link) {
        if (text_equal(call->id, id))
            return call;
    }
    TAILQ_FOREACH(call, &session->in_flight, link) {
        if (text_equal(call->id, id))
            break;
    }
    return call;
}

static void take_point(struct history *history, const struct session *session, struct story *story)
{
    const struct call *call = story->over ? NULL : find_call(session, story->id);

    if (!call)
        return;
    read_call(story, call);
    sample(history, story, clock_monotonic());
}

static void keep_record(cJSON **kept, const cJSON *record)
{
    cJSON_Delete(*kept);
    *kept = cJSON_Duplicate(record, true);
    cJSON_DeleteItemFromObjectCaseSensitive(*kept, "candidates");
}

static void hear_approval(struct history *history, struct story *story, const cJSON *record)
{
    const char *outcome = fields_text(record, "outcome");

    if (story->admitted)
        return;
    keep_record(&story->approval, record);
    if (text_equal(outcome, "approved"))
        story->state = "queued";
    else
        finish(history, story, text_equal(outcome, "cancelled") ? "cancelled" : "denied");
}

static void hear_exit(struct history *history, const struct session *session, const cJSON *record)
{
    CLEANUP(freep) struct life *life = lineage_take(&history->lineage, session, record);
    const cJSON *candidates = fields_get(record, "candidates");
    const cJSON *owner = fields_text(record, "call") ? fields_get(record, "call") : candidates->child;

    (void)forget_oldest(history);
    for (size_t i = 0; owner && i < MAX_CANDIDATES; i++) {
        struct story *story = history_find(history, owner->valuestring);

        if (story) {
            offspring_add(&story->offspring, life, history->size < HISTORY_MAX_BYTES);
            weigh(history, story);
        }
        owner = fields_text(record, "call") ? NULL : owner->next;
    }
}

static void hear_session_end(struct history *history, const struct session *session)
{
    struct story *story;

    lineage_forget(&history->lineage, session);
    TAILQ_FOREACH(story, &history->stories, link) {
        if (!story->over && text_equal(story->session, session->id))
            finish(history, story, story->admitted ? "unanswered" : "cancelled");
    }
}

void history_hear(struct history *history, const struct session *session, const cJSON *record)
{
    const char *event = fields_text(record, "event");
    struct story *story = history_find(history, fields_text(record, "call"));

    if (text_equal(event, "process.exec")) {
        const char *command = lineage_add(&history->lineage, session, record);

        if (story && !story->command)
            story->command = copy_start(command, LONGEST_COMMAND);
    } else if (text_equal(event, "process.exit")) {
        hear_exit(history, session, record);
    } else if (text_equal(event, "session.end")) {
        hear_session_end(history, session);
    } else if (story && text_equal(event, "approval")) {
        hear_approval(history, story, record);
    } else if (story && text_equal(event, "limit")) {
        take_point(history, session, story);
        if (!story->limit || text_equal(fields_text(record, "action"), "kill"))
            keep_record(&story->limit, record);
    } else if (story && text_equal(event, "call.end")) {
        take_point(history, session, story);
        finish(history, story, story->stopped ? "stopped" : call_outcome(fields_text(record, "outcome")));
    }
}

void history_init(struct history *history, struct daemon *daemon)
{
    *history = (struct history){.daemon = daemon, .timer = daemon_timer(daemon, on_timer, history)};
    TAILQ_INIT(&history->stories);
    TAILQ_INIT(&history->over);
}

void history_release(struct history *history)
{
    TAILQ_FOREACH_SAFE(story, &history->stories, link)
        story_free(history, story);
    table_release(&history->by_id, NULL);
    lineage_release(&history->lineage);
    daemon_event_free(history->timer);
}
