#include "daemon/dashboard/recent_calls.h"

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

struct recent_call *recent_calls_find(const struct recent_calls *recent, const char *id)
{
    return id ? table_get(&recent->by_id, id, strlen(id)) : NULL;
}

static void entry_free(struct recent_calls *recent, struct recent_call *entry)
{
    TAILQ_REMOVE(&recent->entries, entry, link);
    if (entry->over)
        TAILQ_REMOVE(&entry->share->over, entry, over_link);
    entry->share->size -= entry->size;
    if (!--entry->share->count) {
        TAILQ_REMOVE(&recent->shares, entry->share, link);
        free(entry->share);
    }
    table_remove(&recent->by_id, entry->id, strlen(entry->id));
    recent->size -= entry->size;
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

static void update_size(struct recent_calls *recent, struct recent_call *entry)
{
    size_t size = entry->series.capacity * sizeof(struct point) + entry->exited.size;

    recent->size += size - entry->size;
    entry->share->size += size - entry->size;
    entry->size = size;
}

static bool is_full(const struct recent_calls *recent)
{
    return recent->by_id.count >= RECENT_MAX_CALLS || recent->size >= RECENT_MAX_BYTES;
}

/* The share that has the most of what has run out: calls, or else bytes. */
static struct recent_share *largest_share(const struct recent_calls *recent)
{
    bool by_count = recent->by_id.count >= RECENT_MAX_CALLS;
    struct recent_share *largest = TAILQ_FIRST(&recent->shares);
    struct recent_share *share;

    TAILQ_FOREACH(share, &recent->shares, link) {
        if (by_count ? share->count > largest->count : share->size > largest->size)
            largest = share;
    }
    return largest;
}

/* Forgets calls that are over. Returns whether there is room now. */
static bool forget_oldest(struct recent_calls *recent)
{
    while (is_full(recent)) {
        struct recent_call *oldest = TAILQ_FIRST(&largest_share(recent)->over);

        if (!oldest)
            return false;
        entry_free(recent, oldest);
    }
    return true;
}

static void forget_live_call(struct recent_calls *recent)
{
    const struct recent_share *largest = largest_share(recent);
    struct recent_call *entry = TAILQ_FIRST(&recent->entries);

    while (entry->share != largest)
        entry = TAILQ_NEXT(entry, link);
    entry_free(recent, entry);
}

static struct recent_share *share_of(struct recent_calls *recent, uid_t uid)
{
    struct recent_share *share;

    TAILQ_FOREACH(share, &recent->shares, link) {
        if (share->uid == uid)
            return share;
    }
    share = memory_new(1, sizeof(*share));
    share->uid = uid;
    TAILQ_INIT(&share->over);
    TAILQ_INSERT_TAIL(&recent->shares, share, link);
    return share;
}

static struct recent_call *entry_new(struct recent_calls *recent, const struct session *session,
                                     const char *id, const char *tool, const char *grant)
{
    struct recent_call *entry = memory_new(1, sizeof(*entry));

    (void)snprintf(entry->id, sizeof(entry->id), "%s", id);
    memcpy(entry->session, session->id, sizeof(entry->session));
    entry->uid = session->uid;
    entry->share = share_of(recent, session->uid);
    entry->share->count++;
    entry->name = memory_copy(session->name ?: "");
    entry->grant = text_copy_fitting(grant ?: session->own_client.grant ?: "", RECENT_LONGEST_TEXT);
    entry->tool = text_copy_fitting(tool, RECENT_LONGEST_TEXT);
    entry->date = clock_wall();
    entry->began = clock_monotonic();
    TAILQ_INSERT_TAIL(&recent->entries, entry, link);
    table_put(&recent->by_id, id, strlen(id), entry);
    return entry;
}

static void finish(struct recent_call *entry, const char *state)
{
    entry->state = state;
    entry->level = (struct usage_sample){0};
    entry->ended = clock_monotonic();
    if (!entry->over)
        TAILQ_INSERT_TAIL(&entry->share->over, entry, over_link);
    entry->over = true;
}

static void sample(struct recent_calls *recent, struct recent_call *entry, int64_t now)
{
    usage_series_add(&entry->series, now - entry->admitted, entry->level, entry->peak);
    entry->peak = entry->series.peak;
    update_size(recent, entry);
}

static void refresh_call(struct recent_calls *recent, const struct call *call)
{
    struct recent_call *entry = recent_calls_find(recent, call->id);

    if (!entry && !is_full(recent)) {
        entry = entry_new(recent, call->session, call->id, call->facts.tool, NULL);
        entry->date -= entry->began - call->facts.started;
        entry->began = call->facts.started;
        entry->missed_start = true;
    }
    if (entry && !entry->over)
        live_call_read(entry, call);
}

void recent_calls_refresh_session(struct recent_calls *recent, const struct session *session)
{
    const struct call *call;
    const struct job *job;

    TAILQ_FOREACH(call, &session->unlogged, unlogged_link)
        refresh_call(recent, call);
    TAILQ_FOREACH(call, &session->in_flight, link)
        refresh_call(recent, call);
    /* A job with the evidence `turn` stays under the pool's budget, so its call's budget does not show it. */
    TAILQ_FOREACH(job, &session->jobs, link) {
        struct recent_call *entry =
            job->turn.call && !job->call ? recent_calls_find(recent, job->turn.call->id) : NULL;

        if (entry && !entry->over) {
            entry->level.processes += live_call_level(job->budget).processes;
            entry->level.pages += live_call_level(job->budget).pages;
        }
    }
}

void recent_calls_refresh(struct recent_calls *recent)
{
    int64_t now = clock_monotonic();
    int64_t next = INT64_MAX;
    const struct session *session;
    struct recent_call *entry;

    TAILQ_FOREACH(session, &recent->daemon->sessions, link)
        recent_calls_refresh_session(recent, session);
    TAILQ_FOREACH(entry, &recent->entries, link) {
        if (entry->over || !entry->fenced)
            continue;
        if (entry->admitted + entry->series.due <= now)
            sample(recent, entry, now);
        next = MIN(next, entry->admitted + entry->series.due);
    }
    if (next == INT64_MAX)
        evtimer_del(recent->timer);
    else
        daemon_set_deadline(recent->timer, now, (uint64_t)MAX(USAGE_SERIES_SHORTEST_STEP_MS, next - now));
    recent->soon = next - now <= USAGE_SERIES_SHORTEST_STEP_MS;
}

DEFINE_CALLBACK(on_timer, recent_calls_refresh)

struct recent_call *recent_calls_add_waiting(struct recent_calls *recent, const struct session *session,
                                             const struct waiting_call *call)
{
    int64_t waited_ms = MIN(MAX(call->waited_ms, 0), clock_monotonic());

    if (recent_calls_find(recent, call->id))
        return NULL;
    if (!forget_oldest(recent))
        forget_live_call(recent);

    struct recent_call *entry = entry_new(recent, session, call->id, call->tool, call->grant);

    entry->state = call->rule ? "held" : "queued";
    entry->was_queued = !call->rule;
    entry->rule = text_copy_fitting(call->rule, RECENT_LONGEST_TEXT);
    entry->date -= waited_ms;
    entry->began -= waited_ms;
    return entry;
}

void recent_calls_cancel_waiting(struct recent_calls *recent, const char *id)
{
    struct recent_call *entry = recent_calls_find(recent, id);

    if (entry && !entry->over && !entry->admitted)
        finish(entry, "cancelled");
}

struct recent_call *recent_calls_start(struct recent_calls *recent, const struct session *session,
                                       const cJSON *record)
{
    const char *id = fields_text(record, "call");
    const char *rule = fields_text(record, "rule");
    const struct call *call = TAILQ_LAST(&session->in_flight, call_list);
    struct recent_call *entry = recent_calls_find(recent, id);

    if (entry && entry->over)
        entry_free(recent, TAKE(entry));
    if (!entry && !forget_oldest(recent))
        forget_live_call(recent);
    entry =
        entry ?: entry_new(recent, session, id, fields_text(record, "tool"), fields_text(record, "grant"));
    if (rule) {
        free(entry->rule);
        entry->rule = text_copy_fitting(rule, RECENT_LONGEST_TEXT);
    }
    if (!call || !text_equal(call->id, id)) {
        entry->state = "held";
        if (!text_equal(fields_text(record, "decision"), "hold"))
            finish(entry, "denied");
        return entry;
    }
    entry->observed = rule && session->observe;
    live_call_read(entry, call);
    if (entry->fenced && !recent->soon) {
        recent->soon = true;
        evtimer_add(recent->timer, CLOCK_DELAY(USAGE_SERIES_SHORTEST_STEP_MS));
    }
    return entry;
}

static void take_point(struct recent_calls *recent, const struct session *session, struct recent_call *entry)
{
    const struct call *call = entry->over ? NULL : live_call_find(session, entry->id);

    if (!call)
        return;
    live_call_read(entry, call);
    sample(recent, entry, clock_monotonic());
}

static void keep_record(cJSON **kept, const cJSON *record)
{
    cJSON_Delete(*kept);
    *kept = cJSON_Duplicate(record, true);
    cJSON_DeleteItemFromObjectCaseSensitive(*kept, "candidates");
}

static void note_approval(struct recent_call *entry, const cJSON *record)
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

static void note_exit(struct recent_calls *recent, const struct session *session, const cJSON *record)
{
    CLEANUP(freep)
    struct process_record *process = process_records_take(&recent->processes, session, record);
    const cJSON *candidates = fields_get(record, "candidates");
    const cJSON *owner = fields_text(record, "call") ? fields_get(record, "call") : candidates->child;

    (void)forget_oldest(recent);
    for (size_t i = 0; owner && i < MAX_CANDIDATES; i++) {
        struct recent_call *entry = recent_calls_find(recent, owner->valuestring);

        if (entry) {
            process->may_have_execed = entry->missed_start || entry->began <= recent->processes.missed_at;
            exited_processes_add(&entry->exited, process, recent->size < RECENT_MAX_BYTES);
            update_size(recent, entry);
        }
        owner = fields_text(record, "call") ? NULL : owner->next;
    }
}

static void note_session_end(struct recent_calls *recent, const struct session *session)
{
    struct recent_call *entry;

    process_records_forget(&recent->processes, session);
    TAILQ_FOREACH(entry, &recent->entries, link) {
        if (!entry->over && text_equal(entry->session, session->id))
            finish(entry, entry->admitted ? "unanswered" : "cancelled");
    }
}

void recent_calls_add_record(struct recent_calls *recent, const struct session *session, const cJSON *record)
{
    const char *event = fields_text(record, "event");
    struct recent_call *entry = recent_calls_find(recent, fields_text(record, "call"));

    if (text_equal(event, "process.exec")) {
        const char *command = process_records_add(&recent->processes, session, record);

        if (entry && !entry->command)
            entry->command = text_copy_fitting(command, LONGEST_COMMAND);
    } else if (text_equal(event, "process.exit")) {
        note_exit(recent, session, record);
    } else if (text_equal(event, "session.end")) {
        note_session_end(recent, session);
    } else if (entry && text_equal(event, "approval")) {
        note_approval(entry, record);
    } else if (entry && text_equal(event, "limit")) {
        take_point(recent, session, entry);
        if (!entry->limit || text_equal(fields_text(record, "action"), "kill"))
            keep_record(&entry->limit, record);
    } else if (entry && text_equal(event, "call.end")) {
        take_point(recent, session, entry);
        finish(entry, entry->stopped ? "stopped" : call_outcome(fields_text(record, "outcome")));
    }
}

void recent_calls_init(struct recent_calls *recent, struct daemon *daemon)
{
    *recent = (struct recent_calls){.daemon = daemon, .timer = daemon_timer(daemon, on_timer, recent)};
    TAILQ_INIT(&recent->entries);
    TAILQ_INIT(&recent->shares);
}

void recent_calls_release(struct recent_calls *recent)
{
    TAILQ_FOREACH_SAFE(entry, &recent->entries, link)
        entry_free(recent, entry);
    table_release(&recent->by_id, NULL);
    process_records_release(&recent->processes);
    event_release(recent->timer);
}
