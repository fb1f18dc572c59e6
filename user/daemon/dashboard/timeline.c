#include "daemon/dashboard/timeline.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "probe/processes.h"
#include "protocol/fields.h"

enum {
    MAX_ROWS = 50,
    MAX_RUNNING = 1024,
};

static bool is_any(const struct dossier *dossier)
{
    return dossier;
}

static bool is_live(const struct dossier *dossier)
{
    return !dossier->over;
}

static bool is_stopped(const struct dossier *dossier)
{
    return text_equal(dossier->state, "stopped");
}

static bool is_denied(const struct dossier *dossier)
{
    return text_equal(dossier->state, "denied");
}

static const struct {
    const char *name;
    bool (*includes)(const struct dossier *dossier);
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

static cJSON *describe_row(const struct dossier *dossier, int64_t now)
{
    int64_t end = dossier->over ? dossier->ended : now;
    const uint64_t *limits = dossier->limits.value;
    cJSON *row = cJSON_CreateObject();

    fields_add_text(row, "id", dossier->id);
    fields_add_text(row, "name", dossier->name);
    fields_add_text(row, "grant", dossier->grant);
    fields_add_text(row, "tool", dossier->tool);
    fields_add_text(row, "command", dossier->command);
    fields_add_text(row, "state", dossier->state);
    fields_add_text(row, "rule", dossier->rule);
    fields_add_text(row, "limit", fields_text(dossier->limit, "limit"));
    fields_add_flag(row, "observed", dossier->observed);
    fields_add_flag(row, "over", dossier->over);
    fields_add_integer(row, "date", dossier->date);
    fields_add_integer(row, "ago_ms", now - dossier->began);
    fields_add_integer(row, "waited_ms", MAX(0, (dossier->admitted ?: end) - dossier->began));
    fields_add_integer(row, "duration_ms", dossier->admitted ? end - dossier->admitted : 0);
    if (dossier->fenced) {
        fields_add(
            row, "processes",
            describe_gauge(dossier->level.processes, dossier->peak.processes, limits[RESOURCE_PROCESSES]));
        fields_add(row, "memory",
                   describe_gauge(bytes_of(dossier->level.pages), bytes_of(dossier->peak.pages),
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
    const struct dossier *dossier;

    TAILQ_FOREACH_REVERSE(dossier, &history->dossiers, dossier_list, link)
    {
        if (!peer_acts_for(viewer, dossier->uid) || (session && !text_equal(session, dossier->session)))
            continue;
        for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
            if (kinds[i].includes(dossier) && ++counts[i] <= MAX_ROWS &&
                text_equal(show ?: "all", kinds[i].name))
                cJSON_AddItemToArray(rows, describe_row(dossier, now));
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

static bool may_own(const struct dossier *dossier, const struct job *job)
{
    if (job_reported_call(job))
        return text_equal(job_reported_call(job), dossier->id);
    for (size_t i = 0; job->evidence == EVIDENCE_SHARED && i < job->candidate_count; i++) {
        if (text_equal(job->candidates[i]->id, dossier->id))
            return true;
    }
    return false;
}

/* Returns how many are left out. */
static size_t add_running(const struct history *history, const struct dossier *dossier, cJSON *array)
{
    CLEANUP(processes_release) struct process_list process_list = {0};
    const struct daemon *daemon = history->daemon;
    size_t count = 0;

    if (!dossier->fenced || processes_read(daemon->probe, &process_list) < 0)
        return dossier->level.processes;
    for (const struct process *process = process_list.processes; process < process_list.processes + process_list.count;
         process++) {
        const struct job *job = process->job < daemon->probe->slots ? daemon->jobs[process->job] : NULL;

        if (!job || process->gone || process->surplus || !may_own(dossier, job) || ++count > MAX_RUNNING)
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

cJSON *timeline_describe(const struct history *history, const struct dossier *dossier)
{
    cJSON *call = describe_row(dossier, clock_monotonic());
    cJSON *tree = cJSON_CreateArray();

    for (size_t i = 0; i < dossier->offspring.count; i++) {
        const struct life *life = dossier->offspring.lives[i];
        cJSON *item = add_process(tree, life->pid, life->ppid, life->command, life->evidence);

        fields_add_integer(item, "status", life->status);
        fields_add_integer(item, "signal", life->signal);
    }
    fields_add_integer(call, "left_out",
                       (int64_t)(dossier->offspring.left_out + add_running(history, dossier, tree)));
    fields_add(call, "tree", tree);
    fields_add(call, "trace", describe_trace(&dossier->trace));
    fields_add_text(call, "risk", dossier->risk);
    fields_add_text(call, "stopped", dossier->stopped);
    fields_add_integer(call, "cpu_ms", dossier->cpu_ms);
    fields_add(call, "approval",
               dossier->approval ? cJSON_Duplicate(dossier->approval, true) : cJSON_CreateNull());
    fields_add(call, "breach", dossier->limit ? cJSON_Duplicate(dossier->limit, true) : cJSON_CreateNull());
    return call;
}
