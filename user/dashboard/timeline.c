#include "dashboard/timeline.h"

#include <sys/param.h>

#include "control/fields.h"
#include "probe/roster.h"
#include "util/clock.h"
#include "util/text.h"

enum {
    MAX_ROWS = 100,
    MAX_RUNNING = 1024,
};

static bool is_any(const struct story *story)
{
    return story;
}

static bool is_live(const struct story *story)
{
    return !story->over;
}

static bool is_stopped(const struct story *story)
{
    return text_equal(story->state, "stopped");
}

static bool is_denied(const struct story *story)
{
    return text_equal(story->state, "denied");
}

static const struct {
    const char *name;
    bool (*includes)(const struct story *story);
} kinds[] = {{"all", is_any}, {"live", is_live}, {"stopped", is_stopped}, {"denied", is_denied}};

static int64_t bytes_of(int64_t pages)
{
    return MAX(pages, 0) * getpagesize();
}

static cJSON *describe_gauge(int64_t now, int64_t peak, uint64_t limit)
{
    cJSON *gauge = cJSON_CreateObject();

    fields_add_integer(gauge, "now", now);
    fields_add_integer(gauge, "peak", MAX(now, peak));
    if (limit == RESOURCE_UNLIMITED)
        fields_add_text(gauge, "limit", NULL);
    else
        fields_add_integer(gauge, "limit", (int64_t)limit);
    return gauge;
}

static cJSON *describe_row(const struct story *story, int64_t now)
{
    int64_t end = story->over ? story->ended : now;
    const uint64_t *limits = story->limits.value;
    cJSON *row = cJSON_CreateObject();

    fields_add_text(row, "id", story->id);
    fields_add_text(row, "name", story->name);
    fields_add_text(row, "grant", story->grant);
    fields_add_text(row, "tool", story->tool);
    fields_add_text(row, "command", story->command);
    fields_add_text(row, "state", story->state);
    fields_add_text(row, "rule", story->rule);
    fields_add_text(row, "limit", fields_text(story->limit, "limit"));
    fields_add_flag(row, "observed", story->observed);
    fields_add_flag(row, "over", story->over);
    fields_add_integer(row, "date", story->date);
    fields_add_integer(row, "ago_ms", now - story->began);
    fields_add_integer(row, "waited_ms", MAX(0, (story->admitted ?: end) - story->began));
    fields_add_integer(row, "duration_ms", story->admitted ? end - story->admitted : 0);
    if (story->fenced) {
        fields_add(row, "processes",
                   describe_gauge(story->level.processes, story->peak.processes, limits[RESOURCE_PROCESSES]));
        fields_add(row, "memory",
                   describe_gauge(bytes_of(story->level.pages), bytes_of(story->peak.pages),
                                  limits[RESOURCE_MEMORY]));
    }
    return row;
}

void timeline_list(const struct history *history, const struct peer *viewer, const char *show,
                   const char *session, cJSON *answer)
{
    int64_t counts[ARRAY_SIZE(kinds)] = {0};
    int64_t now = clock_monotonic();
    cJSON *rows = cJSON_CreateArray();
    cJSON *named = cJSON_CreateObject();
    const struct story *story;

    TAILQ_FOREACH_REVERSE(story, &history->stories, story_list, link)
    {
        if (!peer_acts_for(viewer, story->uid) || (session && !text_equal(session, story->session)))
            continue;
        for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
            if (kinds[i].includes(story) && ++counts[i] <= MAX_ROWS &&
                text_equal(show ?: "all", kinds[i].name))
                cJSON_AddItemToArray(rows, describe_row(story, now));
        }
    }
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        fields_add_integer(named, kinds[i].name, counts[i]);
    fields_add(answer, "calls", rows);
    fields_add(answer, "counts", named);
}

static cJSON *add_process(cJSON *array, int pid, int ppid, const char *command, const char *evidence)
{
    cJSON *item = cJSON_CreateObject();

    fields_add_integer(item, "pid", pid);
    fields_add_integer(item, "ppid", ppid);
    fields_add_text(item, "command", command);
    fields_add_text(item, "evidence", evidence);
    cJSON_AddItemToArray(array, item);
    return item;
}

static bool may_own(const struct story *story, const struct job *job)
{
    if (job_reported_call(job))
        return text_equal(job_reported_call(job), story->id);
    for (size_t i = 0; job->evidence == EVIDENCE_SHARED && i < job->candidate_count; i++) {
        if (text_equal(job->candidates[i]->id, story->id))
            return true;
    }
    return false;
}

/* Returns how many are left out. */
static size_t add_running(const struct history *history, const struct story *story, cJSON *array)
{
    CLEANUP(roster_release) struct roster roster = {0};
    const struct daemon *daemon = history->daemon;
    size_t count = 0;

    if (!story->fenced || roster_read(daemon->probe, &roster) < 0)
        return story->level.processes;
    for (const struct process *process = roster.processes; process < roster.processes + roster.count;
         process++) {
        const struct job *job = process->job < daemon->probe->slots ? daemon->jobs[process->job] : NULL;

        if (!job || process->gone || process->surplus || !may_own(story, job) || ++count > MAX_RUNNING)
            continue;

        cJSON *item = add_process(array, (int)process->pid, (int)process->ppid,
                                  lineage_command(&history->lineage, job->session, (int)process->pid),
                                  job_reported_evidence(job));

        fields_add_integer(item, "memory_bytes", bytes_of(process->charged));
    }
    return count - MIN(count, MAX_RUNNING);
}

static cJSON *describe_trace(const struct trace *trace)
{
    cJSON *points = cJSON_CreateArray();

    for (const struct point *point = trace->points; point && point < trace->points + trace->count; point++) {
        cJSON *item = cJSON_CreateObject();

        fields_add_integer(item, "ms", point->age);
        fields_add_integer(item, "processes", point->level.processes);
        fields_add_integer(item, "memory", bytes_of(point->level.pages));
        cJSON_AddItemToArray(points, item);
    }
    return points;
}

cJSON *timeline_describe(const struct history *history, const struct story *story)
{
    cJSON *call = describe_row(story, clock_monotonic());
    cJSON *tree = cJSON_CreateArray();

    for (size_t i = 0; i < story->offspring.count; i++) {
        const struct life *life = story->offspring.lives[i];
        cJSON *item = add_process(tree, life->pid, life->ppid, life->command, life->evidence);

        fields_add_integer(item, "status", life->status);
        fields_add_integer(item, "signal", life->signal);
    }
    fields_add_integer(call, "left_out",
                       (int64_t)(story->offspring.left_out + add_running(history, story, tree)));
    fields_add(call, "tree", tree);
    fields_add(call, "trace", describe_trace(&story->trace));
    fields_add_text(call, "risk", story->risk);
    fields_add_text(call, "stopped", story->stopped);
    fields_add_integer(call, "cpu_ms", story->cpu_ms);
    fields_add(call, "approval",
               story->approval ? cJSON_Duplicate(story->approval, true) : cJSON_CreateNull());
    fields_add(call, "breach", story->limit ? cJSON_Duplicate(story->limit, true) : cJSON_CreateNull());
    return call;
}
