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

static bool is_any(const struct recent_call *entry)
{
    return entry;
}

static bool is_live(const struct recent_call *entry)
{
    return !entry->over;
}

static bool is_stopped(const struct recent_call *entry)
{
    return text_equal(entry->state, "stopped");
}

static bool is_denied(const struct recent_call *entry)
{
    return text_equal(entry->state, "denied");
}

static const struct {
    const char *name;
    bool (*includes)(const struct recent_call *entry);
} kinds[] = {{"all", is_any}, {"live", is_live}, {"stopped", is_stopped}, {"denied", is_denied}};

static int64_t bytes_of(int64_t pages)
{
    return MAX(pages, 0) * getpagesize();
}

static cJSON *describe_gauge(int64_t now, int64_t peak, const struct recent_call *entry,
                             enum resource resource)
{
    const struct binding_limit *limit = binding_limits_lowest(&entry->limits, resource);
    cJSON *gauge = cJSON_CreateObject();

    fields_add_integer(gauge, "now", now);
    fields_add_integer(gauge, "peak", MAX(now, peak));
    fields_add(gauge, "limit", limit ? cJSON_CreateNumber((double)limit->value) : cJSON_CreateNull());
    fields_add_flag(gauge, "observed", limit && limit->is_observed);
    fields_add_text(gauge, "owner", limit ? limit_owner_name(limit->owner) : NULL);
    return gauge;
}

static cJSON *describe_row(const struct recent_call *entry, int64_t now)
{
    int64_t end = entry->over ? entry->ended : now;
    cJSON *row = cJSON_CreateObject();

    fields_add_text(row, "id", entry->id);
    fields_add_text(row, "session", entry->session);
    fields_add_text(row, "name", entry->name);
    fields_add_text(row, "grant", entry->grant);
    fields_add_text(row, "tool", entry->tool);
    fields_add_text(row, "command", entry->command);
    fields_add_text(row, "state", entry->state);
    fields_add_text(row, "rule", entry->rule);
    fields_add_text(row, "limit", fields_text(entry->limit, "limit"));
    fields_add_flag(row, "observed", entry->observed);
    fields_add_flag(row, "over", entry->over);
    fields_add_integer(row, "date", entry->date);
    fields_add_integer(row, "ago_ms", now - entry->began);
    fields_add_integer(row, "waited_ms", MAX(0, (entry->admitted ?: end) - entry->began));
    fields_add_integer(row, "duration_ms", entry->admitted ? end - entry->admitted : 0);
    if (entry->fenced) {
        fields_add(row, "processes",
                   describe_gauge(entry->level.processes, entry->peak.processes, entry, RESOURCE_PROCESSES));
        fields_add(row, "memory",
                   describe_gauge(bytes_of(entry->level.pages), bytes_of(entry->peak.pages), entry,
                                  RESOURCE_MEMORY));
    }
    if (entry->fenced && entry->disk_write_bytes >= 0)
        fields_add(row, "written", describe_gauge(entry->disk_write_bytes, 0, entry, RESOURCE_DISK_WRITES));
    return row;
}

void timeline_list(const struct recent_calls *recent, const struct connection *viewer, const char *show,
                   const char *session, cJSON *answer)
{
    int64_t counts[ARRAY_SIZE(kinds)] = {0};
    int64_t now = clock_monotonic();
    cJSON *rows = cJSON_CreateArray();
    cJSON *named = cJSON_CreateObject();
    const struct recent_call *entry;

    TAILQ_FOREACH_REVERSE(entry, &recent->entries, entry_list, link) {
        if (!connection_acts_for(viewer, entry->uid) || (session && !text_equal(session, entry->session)))
            continue;
        for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
            if (kinds[i].includes(entry) && ++counts[i] <= MAX_ROWS &&
                text_equal(show ?: "all", kinds[i].name))
                cJSON_AddItemToArray(rows, describe_row(entry, now));
        }
    }
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        fields_add_integer(named, kinds[i].name, counts[i]);
    fields_add(answer, "calls", rows);
    fields_add(answer, "counts", named);
}

/* `command` is empty for a process that only forked, and null where the command line is not known. */
static cJSON *add_process(cJSON *array, int pid, int ppid, const char *command, bool may_have_execed,
                          const char *evidence)
{
    cJSON *item = cJSON_CreateObject();

    fields_add_integer(item, "pid", pid);
    fields_add_integer(item, "ppid", ppid);
    fields_add_text(item, "command", *command || !may_have_execed ? command : NULL);
    fields_add_text(item, "evidence", evidence);
    cJSON_AddItemToArray(array, item);
    return item;
}

static bool may_own(const struct recent_call *entry, const struct job *job)
{
    if (job_reported_call(job))
        return text_equal(job_reported_call(job), entry->id);
    for (size_t i = 0; job->evidence == EVIDENCE_SHARED && i < job->candidate_count; i++) {
        if (text_equal(job->candidates[i]->id, entry->id))
            return true;
    }
    return false;
}

/* Returns how many are left out. */
static size_t add_running(const struct recent_calls *recent, const struct recent_call *entry, cJSON *array)
{
    CLEANUP(processes_release) struct process_list process_list = {0};
    const struct daemon *daemon = recent->daemon;
    size_t count = 0;

    if (!entry->fenced || processes_read(daemon->probe, &process_list) < 0)
        return entry->level.processes;
    for (const struct process *process = process_list.processes;
         process < process_list.processes + process_list.count; process++) {
        const struct job *job = process->job < daemon->probe->slots ? daemon->jobs[process->job] : NULL;

        if (!job || process->gone || process->surplus || !may_own(entry, job) || ++count > MAX_RUNNING)
            continue;

        cJSON *item =
            add_process(array, (int)process->pid, (int)process->ppid,
                        process_records_command(&recent->processes, job->session, (int)process->pid),
                        process->execed, job_reported_evidence(job));

        fields_add_integer(item, "memory_bytes", bytes_of(process->charged));
    }
    return count - MIN(count, MAX_RUNNING);
}

static cJSON *describe_usage_series(const struct usage_series *series)
{
    cJSON *points = cJSON_CreateArray();

    for (const struct point *point = series->points; point && point < series->points + series->count;
         point++) {
        cJSON *item = cJSON_CreateObject();

        fields_add_integer(item, "ms", point->age);
        fields_add_integer(item, "processes", point->level.processes);
        fields_add_integer(item, "memory", bytes_of(point->level.pages));
        cJSON_AddItemToArray(points, item);
    }
    return points;
}

static cJSON *describe_limits(const struct recent_call *entry)
{
    cJSON *limits = binding_limits_describe(&entry->limits);

    binding_limits_add_sandboxes(limits, entry->sandbox_limits, false, entry->session_observes);
    binding_limits_add_sandboxes(limits, entry->ceiling_sandbox_limits, true, false);
    return limits;
}

cJSON *timeline_describe(const struct recent_calls *recent, const struct recent_call *entry)
{
    cJSON *call = describe_row(entry, clock_monotonic());
    cJSON *tree = cJSON_CreateArray();

    for (size_t i = 0; i < entry->exited.count; i++) {
        const struct process_record *process = entry->exited.items[i];
        cJSON *item = add_process(tree, process->pid, process->ppid, process->command,
                                  process->may_have_execed, process->evidence);

        fields_add_integer(item, "status", process->status);
        fields_add_integer(item, "signal", process->signal);
    }
    fields_add_integer(call, "left_out",
                       (int64_t)(entry->exited.left_out + add_running(recent, entry, tree)));
    fields_add_flag(call, "missed_start", entry->missed_start);
    fields_add_flag(call, "was_queued", entry->was_queued);
    fields_add(call, "tree", tree);
    fields_add(call, "trace", describe_usage_series(&entry->series));
    fields_add_text(call, "risk", entry->risk);
    fields_add_text(call, "stopped", entry->stopped);
    fields_add_text(call, "told", entry->told);
    fields_add_flag(call, "was_told", entry->was_told);
    fields_add(call, "binding", describe_limits(entry));
    fields_add_integer(call, "cpu_ms", entry->cpu_ms);
    fields_add_integer(call, "room_wait_ms", entry->room_wait_ms);
    fields_add_text(call, "waited_for", entry->waited_for);
    fields_add(call, "approval",
               entry->approval ? cJSON_Duplicate(entry->approval, true) : cJSON_CreateNull());
    fields_add(call, "breach", entry->limit ? cJSON_Duplicate(entry->limit, true) : cJSON_CreateNull());
    return call;
}
