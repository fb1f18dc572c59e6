#include "daemon/dashboard/history.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/core/client.h"
#include "protocol/fields.h"

enum {
    LONGEST_STOP = 1024,
    LONGEST_COMMAND = 128,
    MAX_CANDIDATES = 8,
};

struct dossier *history_find(const struct history *history, const char *id)
{
    return id ? table_get(&history->by_id, id, strlen(id)) : NULL;
}

static void dossier_free(struct history *history, struct dossier *dossier)
{
    TAILQ_REMOVE(&history->dossiers, dossier, link);
    if (dossier->over)
        TAILQ_REMOVE(&history->over, dossier, over_link);
    table_remove(&history->by_id, dossier->id, strlen(dossier->id));
    history->size -= dossier->size;
    trace_release(&dossier->trace);
    offspring_release(&dossier->offspring);
    cJSON_Delete(dossier->approval);
    cJSON_Delete(dossier->limit);
    free(dossier->name);
    free(dossier->grant);
    free(dossier->tool);
    free(dossier->rule);
    free(dossier->command);
    free(dossier->stopped);
    free(dossier);
}

static void weigh(struct history *history, struct dossier *dossier)
{
    history->size -= dossier->size;
    dossier->size = dossier->trace.capacity * sizeof(struct point) + dossier->offspring.size;
    history->size += dossier->size;
}

static bool is_full(const struct history *history)
{
    return history->by_id.count >= HISTORY_MAX_CALLS || history->size >= HISTORY_MAX_BYTES;
}

/* Returns whether there is room now. */
static bool forget_oldest(struct history *history)
{
    TAILQ_FOREACH_SAFE(dossier, &history->over, over_link) {
        if (!is_full(history))
            break;
        dossier_free(history, dossier);
    }
    return !is_full(history);
}

static char *copy_start(const char *text, size_t most)
{
    return text ? memory_copy_n(text, strnlen(text, most)) : NULL;
}

static struct dossier *dossier_new(struct history *history, const struct session *session, const char *id,
                                   const char *tool)
{
    struct dossier *dossier = memory_new(1, sizeof(*dossier));

    (void)snprintf(dossier->id, sizeof(dossier->id), "%s", id);
    memcpy(dossier->session, session->id, sizeof(dossier->session));
    dossier->uid = session->uid;
    dossier->name = memory_copy(session->name ?: "");
    dossier->grant = memory_copy(party_grant(session) ?: "");
    dossier->tool = copy_start(tool, HISTORY_LONGEST_TEXT);
    dossier->date = clock_wall();
    dossier->began = clock_monotonic();
    TAILQ_INSERT_TAIL(&history->dossiers, dossier, link);
    table_put(&history->by_id, id, strlen(id), dossier);
    return dossier;
}

static void finish(struct history *history, struct dossier *dossier, const char *state)
{
    dossier->state = state;
    dossier->level = (struct level){0};
    dossier->ended = clock_monotonic();
    if (!dossier->over)
        TAILQ_INSERT_TAIL(&history->over, dossier, over_link);
    dossier->over = true;
}

static struct level level_of(const struct budget *budget)
{
    if (!budget)
        return (struct level){0};
    return (struct level){(uint32_t)MAX(0, budget_use(budget, METER_PROCESSES)),
                          (uint32_t)MAX(0, budget_use(budget, METER_MEMORY))};
}

static uint32_t peak_of(const struct dossier *dossier, const struct call *call, enum meter meter)
{
    uint32_t known = meter == METER_MEMORY ? dossier->peak.pages : dossier->peak.processes;

    return MAX(known, MAX(call->budget ? call->budget->peak[meter] : 0, call->turn.peak[meter]));
}

static void read_call(struct dossier *dossier, const struct call *call)
{
    dossier->state = call->stopped ? "stopped" : call->outcome ? "answered" : "running";
    dossier->admitted = call->started;
    dossier->fenced = call->session->budget;
    dossier->limits = call->allowance.resources;
    dossier->level = level_of(call->budget);
    dossier->peak =
        (struct level){peak_of(dossier, call, METER_PROCESSES), peak_of(dossier, call, METER_MEMORY)};
    dossier->cpu_ms =
        ((call->budget ? budget_use(call->budget, METER_CPU) : call->cpu_used) + call->turn.cpu_used) / 1000;
    if (!dossier->stopped)
        dossier->stopped = copy_start(call->stopped, LONGEST_STOP);
}

static void sample(struct history *history, struct dossier *dossier, int64_t now)
{
    trace_add(&dossier->trace, now - dossier->admitted, dossier->level, dossier->peak);
    dossier->peak = dossier->trace.peak;
    weigh(history, dossier);
}

static void refresh_call(struct history *history, const struct call *call)
{
    struct dossier *dossier = history_find(history, call->id);

    if (!dossier && !is_full(history)) {
        dossier = dossier_new(history, call->session, call->id, call->tool);
        dossier->date -= dossier->began - call->started;
        dossier->began = call->started;
    }
    if (dossier && !dossier->over)
        read_call(dossier, call);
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
        struct dossier *dossier =
            job->turn.call && !job->call ? history_find(history, job->turn.call->id) : NULL;

        if (dossier && !dossier->over) {
            dossier->level.processes += level_of(job->budget).processes;
            dossier->level.pages += level_of(job->budget).pages;
        }
    }
}

void history_refresh(struct history *history)
{
    int64_t now = clock_monotonic();
    int64_t next = INT64_MAX;
    const struct session *session;
    struct dossier *dossier;

    TAILQ_FOREACH(session, &history->daemon->sessions, link)
        refresh_session(history, session);
    TAILQ_FOREACH(dossier, &history->dossiers, link) {
        if (dossier->over || !dossier->fenced)
            continue;
        if (dossier->admitted + dossier->trace.due <= now)
            sample(history, dossier, now);
        next = MIN(next, dossier->admitted + dossier->trace.due);
    }
    if (next == INT64_MAX)
        evtimer_del(history->timer);
    else
        daemon_set_deadline(history->timer, now, (uint64_t)MAX(TRACE_SHORTEST_STEP, next - now));
    history->soon = next - now <= TRACE_SHORTEST_STEP;
}

DEFINE_CALLBACK(on_timer, history_refresh)

const struct dossier *history_start(struct history *history, const struct session *session,
                                    const cJSON *record, const char *risk)
{
    const char *id = fields_text(record, "call");
    const char *rule = fields_text(record, "rule");
    const struct call *call = TAILQ_LAST(&session->in_flight, call_list);
    struct dossier *dossier = history_find(history, id);

    if (dossier && dossier->over)
        dossier_free(history, TAKE(dossier));
    if (!dossier && !forget_oldest(history))
        dossier_free(history, TAILQ_FIRST(&history->dossiers));
    dossier = dossier ?: dossier_new(history, session, id, fields_text(record, "tool"));
    dossier->risk = risk;
    if (rule) {
        free(dossier->rule);
        dossier->rule = copy_start(rule, HISTORY_LONGEST_TEXT);
    }
    if (!call || !text_equal(call->id, id)) {
        dossier->state = "held";
        if (!text_equal(fields_text(record, "decision"), "hold"))
            finish(history, dossier, "denied");
        return dossier;
    }
    dossier->observed = rule && session->observe;
    read_call(dossier, call);
    if (dossier->fenced && !history->soon) {
        history->soon = true;
        evtimer_add(history->timer, CLOCK_DELAY(TRACE_SHORTEST_STEP));
    }
    return dossier;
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

static void take_point(struct history *history, const struct session *session, struct dossier *dossier)
{
    const struct call *call = dossier->over ? NULL : find_call(session, dossier->id);

    if (!call)
        return;
    read_call(dossier, call);
    sample(history, dossier, clock_monotonic());
}

static void keep_record(cJSON **kept, const cJSON *record)
{
    cJSON_Delete(*kept);
    *kept = cJSON_Duplicate(record, true);
    cJSON_DeleteItemFromObjectCaseSensitive(*kept, "candidates");
}

static void hear_approval(struct history *history, struct dossier *dossier, const cJSON *record)
{
    const char *outcome = fields_text(record, "outcome");

    if (dossier->admitted)
        return;
    keep_record(&dossier->approval, record);
    if (text_equal(outcome, "approved"))
        dossier->state = "queued";
    else
        finish(history, dossier, text_equal(outcome, "cancelled") ? "cancelled" : "denied");
}

static void hear_exit(struct history *history, const struct session *session, const cJSON *record)
{
    CLEANUP(freep) struct life *life = lineage_take(&history->lineage, session, record);
    const cJSON *candidates = fields_get(record, "candidates");
    const cJSON *owner = fields_text(record, "call") ? fields_get(record, "call") : candidates->child;

    (void)forget_oldest(history);
    for (size_t i = 0; owner && i < MAX_CANDIDATES; i++) {
        struct dossier *dossier = history_find(history, owner->valuestring);

        if (dossier) {
            offspring_add(&dossier->offspring, life, history->size < HISTORY_MAX_BYTES);
            weigh(history, dossier);
        }
        owner = fields_text(record, "call") ? NULL : owner->next;
    }
}

static void hear_session_end(struct history *history, const struct session *session)
{
    struct dossier *dossier;

    lineage_forget(&history->lineage, session);
    TAILQ_FOREACH(dossier, &history->dossiers, link) {
        if (!dossier->over && text_equal(dossier->session, session->id))
            finish(history, dossier, dossier->admitted ? "unanswered" : "cancelled");
    }
}

void history_hear(struct history *history, const struct session *session, const cJSON *record)
{
    const char *event = fields_text(record, "event");
    struct dossier *dossier = history_find(history, fields_text(record, "call"));

    if (text_equal(event, "process.exec")) {
        const char *command = lineage_add(&history->lineage, session, record);

        if (dossier && !dossier->command)
            dossier->command = copy_start(command, LONGEST_COMMAND);
    } else if (text_equal(event, "process.exit")) {
        hear_exit(history, session, record);
    } else if (text_equal(event, "session.end")) {
        hear_session_end(history, session);
    } else if (dossier && text_equal(event, "approval")) {
        hear_approval(history, dossier, record);
    } else if (dossier && text_equal(event, "limit")) {
        take_point(history, session, dossier);
        if (!dossier->limit || text_equal(fields_text(record, "action"), "kill"))
            keep_record(&dossier->limit, record);
    } else if (dossier && text_equal(event, "call.end")) {
        take_point(history, session, dossier);
        finish(history, dossier, dossier->stopped ? "stopped" : call_outcome(fields_text(record, "outcome")));
    }
}

void history_init(struct history *history, struct daemon *daemon)
{
    *history = (struct history){.daemon = daemon, .timer = daemon_timer(daemon, on_timer, history)};
    TAILQ_INIT(&history->dossiers);
    TAILQ_INIT(&history->over);
}

void history_release(struct history *history)
{
    TAILQ_FOREACH_SAFE(dossier, &history->dossiers, link)
        dossier_free(history, dossier);
    table_release(&history->by_id, NULL);
    lineage_release(&history->lineage);
    daemon_event_free(history->timer);
}
