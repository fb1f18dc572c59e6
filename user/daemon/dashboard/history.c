#include "daemon/dashboard/history.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/core/client.h"
#include "daemon/dashboard/live_call.h"
#include "protocol/fields.h"

enum {
    LONGEST_COMMAND = 128,
    MAX_CANDIDATES = 8,
};

struct call_history *history_find(const struct history *history, const char *id)
{
    return id ? table_get(&history->by_id, id, strlen(id)) : NULL;
}

static void entry_free(struct history *history, struct call_history *entry)
{
    TAILQ_REMOVE(&history->entries, entry, link);
    if (entry->over)
        TAILQ_REMOVE(&entry->share->over, entry, over_link);
    entry->share->size -= entry->size;
    if (!--entry->share->count) {
        TAILQ_REMOVE(&history->shares, entry->share, link);
        free(entry->share);
    }
    table_remove(&history->by_id, entry->id, strlen(entry->id));
    history->size -= entry->size;
    usage_series_release(&entry->series);
    exited_processes_release(&entry->exited);
    cJSON_Delete(entry->approval);
    cJSON_Delete(entry->limit);
    free(entry->name);
    free(entry->grant);
    free(entry->tool);
    free(entry->rule);
    free(entry->command);
    free(entry->stopped);
    free(entry->told);
    free(entry->sandbox_limits);
    free(entry->ceiling_sandbox_limits);
    binding_limits_release(&entry->limits);
    free(entry->waited_for);
    free(entry);
}

static void update_size(struct history *history, struct call_history *entry)
{
    size_t size = entry->series.capacity * sizeof(struct point) + entry->exited.size;

    history->size += size - entry->size;
    entry->share->size += size - entry->size;
    entry->size = size;
}

static bool is_full(const struct history *history)
{
    return history->by_id.count >= HISTORY_MAX_CALLS || history->size >= HISTORY_MAX_BYTES;
}

/* The share that has the most of what the full history lacks: calls, or else bytes. */
static struct history_share *largest_share(const struct history *history)
{
    bool by_count = history->by_id.count >= HISTORY_MAX_CALLS;
    struct history_share *largest = TAILQ_FIRST(&history->shares);
    struct history_share *share;

    TAILQ_FOREACH(share, &history->shares, link) {
        if (by_count ? share->count > largest->count : share->size > largest->size)
            largest = share;
    }
    return largest;
}

/* Forgets calls that are over. Returns whether there is room now. */
static bool forget_oldest(struct history *history)
{
    while (is_full(history)) {
        struct call_history *oldest = TAILQ_FIRST(&largest_share(history)->over);

        if (!oldest)
            return false;
        entry_free(history, oldest);
    }
    return true;
}

static void forget_live_call(struct history *history)
{
    const struct history_share *largest = largest_share(history);
    struct call_history *entry = TAILQ_FIRST(&history->entries);

    while (entry->share != largest)
        entry = TAILQ_NEXT(entry, link);
    entry_free(history, entry);
}

static struct history_share *share_of(struct history *history, uid_t uid)
{
    struct history_share *share;

    TAILQ_FOREACH(share, &history->shares, link) {
        if (share->uid == uid)
            return share;
    }
    share = memory_new(1, sizeof(*share));
    share->uid = uid;
    TAILQ_INIT(&share->over);
    TAILQ_INSERT_TAIL(&history->shares, share, link);
    return share;
}

char *history_copy_text(const char *text, size_t most)
{
    return text ? memory_copy_n(text, text_fit(text, strnlen(text, most + sizeof(uint32_t)), most)) : NULL;
}

static struct call_history *entry_new(struct history *history, const struct session *session, const char *id,
                                      const char *tool, const char *grant)
{
    struct call_history *entry = memory_new(1, sizeof(*entry));

    (void)snprintf(entry->id, sizeof(entry->id), "%s", id);
    memcpy(entry->session, session->id, sizeof(entry->session));
    entry->uid = session->uid;
    entry->share = share_of(history, session->uid);
    entry->share->count++;
    entry->name = memory_copy(session->name ?: "");
    entry->grant = history_copy_text(grant ?: session->own_client.grant ?: "", HISTORY_LONGEST_TEXT);
    entry->tool = history_copy_text(tool, HISTORY_LONGEST_TEXT);
    entry->date = clock_wall();
    entry->began = clock_monotonic();
    TAILQ_INSERT_TAIL(&history->entries, entry, link);
    table_put(&history->by_id, id, strlen(id), entry);
    return entry;
}

static void finish(struct call_history *entry, const char *state)
{
    entry->state = state;
    entry->level = (struct level){0};
    entry->ended = clock_monotonic();
    if (!entry->over)
        TAILQ_INSERT_TAIL(&entry->share->over, entry, over_link);
    entry->over = true;
}

static void sample(struct history *history, struct call_history *entry, int64_t now)
{
    usage_series_add(&entry->series, now - entry->admitted, entry->level, entry->peak);
    entry->peak = entry->series.peak;
    update_size(history, entry);
}

static void refresh_call(struct history *history, const struct call *call)
{
    struct call_history *entry = history_find(history, call->id);

    if (!entry && !is_full(history)) {
        entry = entry_new(history, call->session, call->id, call->facts.tool, NULL);
        entry->date -= entry->began - call->facts.started;
        entry->began = call->facts.started;
        entry->missed_start = true;
    }
    if (entry && !entry->over)
        live_call_read(entry, call);
}

void history_refresh_session(struct history *history, const struct session *session)
{
    const struct call *call;
    const struct job *job;

    TAILQ_FOREACH(call, &session->unlogged, unlogged_link)
        refresh_call(history, call);
    TAILQ_FOREACH(call, &session->in_flight, link)
        refresh_call(history, call);
    /* A job with the evidence `turn` stays under the pool's budget, so its call's budget does not show it. */
    TAILQ_FOREACH(job, &session->jobs, link) {
        struct call_history *entry =
            job->turn.call && !job->call ? history_find(history, job->turn.call->id) : NULL;

        if (entry && !entry->over) {
            entry->level.processes += live_call_level(job->budget).processes;
            entry->level.pages += live_call_level(job->budget).pages;
        }
    }
}

void history_refresh(struct history *history)
{
    int64_t now = clock_monotonic();
    int64_t next = INT64_MAX;
    const struct session *session;
    struct call_history *entry;

    TAILQ_FOREACH(session, &history->daemon->sessions, link)
        history_refresh_session(history, session);
    TAILQ_FOREACH(entry, &history->entries, link) {
        if (entry->over || !entry->fenced)
            continue;
        if (entry->admitted + entry->series.due <= now)
            sample(history, entry, now);
        next = MIN(next, entry->admitted + entry->series.due);
    }
    if (next == INT64_MAX)
        evtimer_del(history->timer);
    else
        daemon_set_deadline(history->timer, now, (uint64_t)MAX(USAGE_SERIES_SHORTEST_STEP_MS, next - now));
    history->soon = next - now <= USAGE_SERIES_SHORTEST_STEP_MS;
}

DEFINE_CALLBACK(on_timer, history_refresh)

struct call_history *history_add_waiting(struct history *history, const struct session *session,
                                         const struct waiting_call *call)
{
    int64_t waited_ms = MIN(MAX(call->waited_ms, 0), clock_monotonic());

    if (history_find(history, call->id))
        return NULL;
    if (!forget_oldest(history))
        forget_live_call(history);

    struct call_history *entry = entry_new(history, session, call->id, call->tool, call->grant);

    entry->state = call->rule ? "held" : "queued";
    entry->rule = history_copy_text(call->rule, HISTORY_LONGEST_TEXT);
    entry->date -= waited_ms;
    entry->began -= waited_ms;
    return entry;
}

void history_cancel_waiting(struct history *history, const char *id)
{
    struct call_history *entry = history_find(history, id);

    if (entry && !entry->over && !entry->admitted)
        finish(entry, "cancelled");
}

struct call_history *history_start(struct history *history, const struct session *session,
                                   const cJSON *record)
{
    const char *id = fields_text(record, "call");
    const char *rule = fields_text(record, "rule");
    const struct call *call = TAILQ_LAST(&session->in_flight, call_list);
    struct call_history *entry = history_find(history, id);

    if (entry && entry->over)
        entry_free(history, TAKE(entry));
    if (!entry && !forget_oldest(history))
        forget_live_call(history);
    entry =
        entry ?: entry_new(history, session, id, fields_text(record, "tool"), fields_text(record, "grant"));
    if (rule) {
        free(entry->rule);
        entry->rule = history_copy_text(rule, HISTORY_LONGEST_TEXT);
    }
    if (!call || !text_equal(call->id, id)) {
        entry->state = "held";
        if (!text_equal(fields_text(record, "decision"), "hold"))
            finish(entry, "denied");
        return entry;
    }
    entry->observed = rule && session->observe;
    live_call_read(entry, call);
    if (entry->fenced && !history->soon) {
        history->soon = true;
        evtimer_add(history->timer, CLOCK_DELAY(USAGE_SERIES_SHORTEST_STEP_MS));
    }
    return entry;
}

static void take_point(struct history *history, const struct session *session, struct call_history *entry)
{
    const struct call *call = entry->over ? NULL : live_call_find(session, entry->id);

    if (!call)
        return;
    live_call_read(entry, call);
    sample(history, entry, clock_monotonic());
}

static void keep_record(cJSON **kept, const cJSON *record)
{
    cJSON_Delete(*kept);
    *kept = cJSON_Duplicate(record, true);
    cJSON_DeleteItemFromObjectCaseSensitive(*kept, "candidates");
}

static void note_approval(struct call_history *entry, const cJSON *record)
{
    const char *outcome = fields_text(record, "outcome");

    if (entry->admitted)
        return;
    keep_record(&entry->approval, record);
    if (text_equal(outcome, "approved"))
        entry->state = "queued";
    else
        finish(entry, text_equal(outcome, "cancelled") ? "cancelled" : "denied");
}

static void note_exit(struct history *history, const struct session *session, const cJSON *record)
{
    CLEANUP(freep)
    struct process_record *process = process_records_take(&history->processes, session, record);
    const cJSON *candidates = fields_get(record, "candidates");
    const cJSON *owner = fields_text(record, "call") ? fields_get(record, "call") : candidates->child;

    (void)forget_oldest(history);
    for (size_t i = 0; owner && i < MAX_CANDIDATES; i++) {
        struct call_history *entry = history_find(history, owner->valuestring);

        if (entry) {
            process->may_have_execed = entry->missed_start || entry->began <= history->processes.missed_at;
            exited_processes_add(&entry->exited, process, history->size < HISTORY_MAX_BYTES);
            update_size(history, entry);
        }
        owner = fields_text(record, "call") ? NULL : owner->next;
    }
}

static void note_session_end(struct history *history, const struct session *session)
{
    struct call_history *entry;

    process_records_forget(&history->processes, session);
    TAILQ_FOREACH(entry, &history->entries, link) {
        if (!entry->over && text_equal(entry->session, session->id))
            finish(entry, entry->admitted ? "unanswered" : "cancelled");
    }
}

void history_add_record(struct history *history, const struct session *session, const cJSON *record)
{
    const char *event = fields_text(record, "event");
    struct call_history *entry = history_find(history, fields_text(record, "call"));

    if (text_equal(event, "process.exec")) {
        const char *command = process_records_add(&history->processes, session, record);

        if (entry && !entry->command)
            entry->command = history_copy_text(command, LONGEST_COMMAND);
    } else if (text_equal(event, "process.exit")) {
        note_exit(history, session, record);
    } else if (text_equal(event, "session.end")) {
        note_session_end(history, session);
    } else if (entry && text_equal(event, "approval")) {
        note_approval(entry, record);
    } else if (entry && text_equal(event, "limit")) {
        take_point(history, session, entry);
        if (!entry->limit || text_equal(fields_text(record, "action"), "kill"))
            keep_record(&entry->limit, record);
    } else if (entry && text_equal(event, "call.end")) {
        take_point(history, session, entry);
        finish(entry, entry->stopped ? "stopped" : call_outcome(fields_text(record, "outcome")));
    }
}

void history_init(struct history *history, struct daemon *daemon)
{
    *history = (struct history){.daemon = daemon, .timer = daemon_timer(daemon, on_timer, history)};
    TAILQ_INIT(&history->entries);
    TAILQ_INIT(&history->shares);
}

void history_release(struct history *history)
{
    TAILQ_FOREACH_SAFE(entry, &history->entries, link)
        entry_free(history, entry);
    table_release(&history->by_id, NULL);
    process_records_release(&history->processes);
    event_release(history->timer);
}
