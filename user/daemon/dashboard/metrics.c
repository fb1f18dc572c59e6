#include "daemon/dashboard/metrics.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/text.h"
#include "daemon/conn/metric_head.h"
#include "daemon/conn/services.h"
#include "daemon/dashboard/waiting_calls.h"
#include "probe/disk.h"
#include "protocol/fields.h"

#define OTHER_TOOL "(other)"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:"

enum {
    LONGEST_LATENCY_US = 60000000, /* a gate could send any figure */
};

/* Each ends with NULL. */
static const char *const decisions[] = {"allow", "deny", "hold", "would_deny", "would_hold", NULL};
static const char *const outcomes[] = {"ok", "error", "stopped", "cancelled", "unanswered", NULL};
static const char *const approval_outcomes[] = {"approved", "denied", "timeout", "cancelled", NULL};
static const char *const evidence[] = {"match", "alone", "turn", "shared", "server", "preexisting", NULL};
static const char *const limits[] = {"processes",      "threads",     "spawn_rate",    "memory",
                                     "cpu_time",       "timeout",     "reply_timeout", "idle_timeout",
                                     "shutdown_grace", "disk_writes", "disk_free",     NULL};
static const char *const actions[] = {"kill", "refuse", "observe", NULL};
static const char *const waiting_states[] = {"held", "paused", NULL};
static const char *const sandbox_states[] = {"creating", "live", "destroying", "overdue", NULL};

static const int64_t latency_bounds[] = {100,   250,   500,    1000,   2500,   5000,
                                         10000, 25000, 100000, 500000, 2500000};

struct tool_counts {
    uint64_t calls[ARRAY_SIZE(decisions)];
    char name[METRICS_LONGEST_TOOL + 1];
};

/* A value that is not listed gets the index of the final NULL, whose count is never written. */
static size_t index_of(const char *const *values, const char *value)
{
    size_t i = 0;

    while (values[i] && !(value && text_equal(values[i], value)))
        i++;
    return i;
}

static struct tool_counts *counts_of(struct metrics *metrics, const char *tool)
{
    struct tool_counts *counts = table_get(&metrics->tools, tool, strlen(tool));

    if (counts)
        return counts;
    counts = memory_new(1, sizeof(*counts));
    memcpy(counts->name, tool, strlen(tool));
    table_put(&metrics->tools, tool, strlen(tool), counts);
    return counts;
}

/* Names that clients invent have a small share of their own, so they cannot crowd out the real ones. */
static const char *label_of(struct metrics *metrics, const char *tool, bool listed)
{
    size_t length = strlen(tool);

    if (!length || length > METRICS_LONGEST_TOOL || tool[strspn(tool, NAME_CHARACTERS)])
        return OTHER_TOOL;
    if (table_get(&metrics->tools, tool, length))
        return tool;
    if (metrics->named[listed] == (listed ? METRICS_LISTED_TOOLS : METRICS_UNLISTED_TOOLS))
        return OTHER_TOOL;
    metrics->named[listed]++;
    return tool;
}

void metrics_count_call(struct metrics *metrics, const cJSON *record, bool listed, bool observed)
{
    const char *decision = fields_text(record, "decision");

    if (observed)
        decision = text_equal(decision, "hold") ? "would_hold" : "would_deny";
    counts_of(metrics, label_of(metrics, fields_text(record, "tool"), listed))
        ->calls[index_of(decisions, decision)]++;
}

static void count_call_end(struct metrics *metrics, const cJSON *record)
{
    metrics->outcomes[index_of(outcomes, fields_text(record, "outcome"))]++;
    metrics->waited_ms += (uint64_t)MAX(fields_integer(record, "waited_ms", 0), 0);
}

void metrics_count_record(struct metrics *metrics, const cJSON *record)
{
    const char *event = fields_text(record, "event");

    if (text_equal(event, "process.exit"))
        metrics->evidence[index_of(evidence, fields_text(record, "evidence"))]++;
    else if (text_equal(event, "call.end"))
        count_call_end(metrics, record);
    else if (text_equal(event, "approval"))
        metrics->approvals[index_of(approval_outcomes, fields_text(record, "outcome"))]++;
    else if (text_equal(event, "limit"))
        metrics->limits[index_of(limits, fields_text(record, "limit"))]
                       [index_of(actions, fields_text(record, "action"))]++;
}

void metrics_count_latency(struct metrics *metrics, int64_t microseconds)
{
    size_t bucket = 0;

    if (microseconds <= 0)
        return;
    while (bucket < ARRAY_SIZE(latency_bounds) && microseconds > latency_bounds[bucket])
        bucket++;
    metrics->latencies[bucket]++;
    metrics->latency_sum += (uint64_t)MIN(microseconds, LONGEST_LATENCY_US);
}

static const char *type_of(const char *name)
{
    return strstr(name, "_total") ? "counter" : "gauge";
}

static void write_one(struct buffer *out, const char *name, const char *help, int64_t value)
{
    metric_head_add(out, "", name, type_of(name), help);
    buffer_add_format(out, "forkfence_%s %" PRId64 "\n", name, MAX(value, 0));
}

static void write_each(struct buffer *out, const char *name, const char *help, const char *label,
                       const char *const *values, const uint64_t *counts)
{
    metric_head_add(out, "", name, type_of(name), help);
    for (size_t i = 0; values[i]; i++)
        buffer_add_format(out, "forkfence_%s{%s=\"%s\"} %" PRIu64 "\n", name, label, values[i], counts[i]);
}

static bool write_tool(void *value, void *out)
{
    const struct tool_counts *counts = value;

    for (size_t i = 0; decisions[i]; i++)
        buffer_add_format(out, "forkfence_calls_total{tool=\"%s\",decision=\"%s\"} %" PRIu64 "\n",
                          counts->name, decisions[i], counts->calls[i]);
    return true;
}

static void write_counters(struct metrics *metrics, struct buffer *out)
{
    (void)counts_of(metrics, OTHER_TOOL);
    metric_head_add(out, "", "calls_total", "counter", "Decisions on tool calls.");
    table_filter(&metrics->tools, write_tool, out);
    write_each(out, "calls_ended_total", "Admitted calls that are over.", "outcome", outcomes,
               metrics->outcomes);
    write_each(out, "approvals_total", "Held calls that stopped waiting.", "outcome", approval_outcomes,
               metrics->approvals);
    write_each(out, "processes_ended_total",
               "Fenced processes that ended, by why they were charged as they were.", "evidence", evidence,
               metrics->evidence);
    metric_head_add(out, "", "limits_reached_total", "counter", "Resource limits that were reached.");
    for (size_t i = 0; limits[i]; i++) {
        for (size_t j = 0; actions[j]; j++)
            buffer_add_format(out, "forkfence_limits_reached_total{limit=\"%s\",action=\"%s\"} %" PRIu64 "\n",
                              limits[i], actions[j], metrics->limits[i][j]);
    }
}

static void write_latency(const struct metrics *metrics, struct buffer *out)
{
#define LATENCY "gate_latency_seconds"
    uint64_t count = 0;

    metric_head_add(out, "", LATENCY, "histogram",
                    "Time that a gate took to judge a call and have it admitted.");
    for (size_t i = 0; i < ARRAY_SIZE(latency_bounds); i++) {
        count += metrics->latencies[i];
        buffer_add_format(out, "forkfence_" LATENCY "_bucket{le=\"%g\"} %" PRIu64 "\n",
                          (double)latency_bounds[i] / 1e6, count);
    }
    count += metrics->latencies[ARRAY_SIZE(latency_bounds)];
    buffer_add_format(out, "forkfence_" LATENCY "_bucket{le=\"+Inf\"} %" PRIu64 "\n", count);
    buffer_add_format(out, "forkfence_" LATENCY "_sum %.6f\n", (double)metrics->latency_sum / 1e6);
    buffer_add_format(out, "forkfence_" LATENCY "_count %" PRIu64 "\n", count);
}

static void write_waits(const struct metrics *metrics, const struct daemon *daemon, struct buffer *out)
{
    CLEANUP(cJSON_Deletep) cJSON *calls = cJSON_CreateArray();
    uint64_t counts[ARRAY_SIZE(waiting_states)] = {0};
    const struct session *session;
    const cJSON *call;

    TAILQ_FOREACH(session, &daemon->sessions, link)
        waiting_calls_add(session, calls);
    cJSON_ArrayForEach(call, calls)
        counts[index_of(waiting_states, fields_text(call, "waiting"))]++;
    write_each(out, "calls_waiting", "Calls that wait for room under a shared limit.", "state",
               waiting_states, counts);
    metric_head_add(out, "", "call_wait_seconds_total", "counter",
                    "Time that calls which are over had waited for room.");
    buffer_add_format(out, "forkfence_call_wait_seconds_total %.3f\n", (double)metrics->waited_ms / 1000);
}

static void write_probe(const struct daemon *daemon, struct buffer *out)
{
    const struct budget *host = budget_at(daemon->probe, BUDGET_HOST);
    uint64_t most_memory = limits_value(&daemon->host, RESOURCE_MEMORY);

    write_one(out, "processes", "Fenced processes, servers included.", budget_use(host, METER_PROCESSES));
    write_one(out, "processes_limit", "The most that all sessions together may have.",
              (int64_t)limits_value(&daemon->host, RESOURCE_PROCESSES));
    write_one(out, "memory_bytes", "Memory charged to fenced processes.",
              budget_use(host, METER_MEMORY) * getpagesize());
    if (most_memory != RESOURCE_UNLIMITED)
        write_one(out, "memory_limit_bytes", "The most that all sessions together may use.",
                  (int64_t)most_memory);
    if (!daemon->probe->disk_obstacle)
        write_one(out, "disk_write_bytes_total", "Bytes that fenced processes have written to disk.",
                  disk_peak(daemon->probe, host));
    write_one(out, "containers", "Running containers that calls have started.",
              (int64_t)ASK_FEATURES(daemon, count_containers, daemon));
    write_one(out, "lost_events_total", "Events that the probe had no room for.",
              (int64_t)SHARED_LOAD(daemon->probe->state->lost));
}

static void write_sandboxes(const cJSON *sandboxes, struct buffer *out)
{
    uint64_t counts[ARRAY_SIZE(sandbox_states)] = {0};
    const cJSON *sandbox;

    cJSON_ArrayForEach(sandbox, sandboxes)
        counts[index_of(sandbox_states, fields_text(sandbox, "state"))]++;
    write_one(out, "ledger_up", "Whether the ledger of sandboxes could be read.", sandboxes != NULL);
    if (sandboxes)
        write_each(out, "sandboxes", "Sandboxes in the ledger.", "state", sandbox_states, counts);
}

void metrics_write(struct metrics *metrics, const struct daemon *daemon, const cJSON *sandboxes,
                   struct buffer *out)
{
    const struct session *session;
    int64_t sessions = 0;
    int64_t in_flight = 0;

    TAILQ_FOREACH(session, &daemon->sessions, link) {
        sessions++;
        in_flight += (int64_t)session->in_flight_count;
    }
    metric_head_add(out, "", "build_info", "gauge", "The version, and the way that the probe stops a fork.");
    buffer_add_format(out, "forkfence_build_info{version=\"" FORKFENCE_VERSION "\",mechanism=\"%s\"} 1\n",
                      daemon->probe ? daemon->probe->mechanism->name : "none");
    write_one(out, "sessions", "Sessions that are open or keep processes.", sessions);
    write_one(out, "calls_in_flight", "Admitted calls that have no reply yet.", in_flight);
    write_one(out, "approvals_waiting", "Calls that await approval.",
              (int64_t)ASK_FEATURES(daemon, count_held_calls, daemon));
    if (!daemon->is_private)
        write_each(out, "config_ok", "0 while the daemon runs on the last good version of a file.", "file",
                   (const char *const[]){"policy", "config", NULL},
                   (uint64_t[]){!services_of(daemon)->policy_fault, !services_of(daemon)->config_fault});
    if (daemon->probe)
        write_probe(daemon, out);
    write_sandboxes(sandboxes, out);
    write_counters(metrics, out);
    write_waits(metrics, daemon, out);
    write_latency(metrics, out);
    TELL_FEATURES(daemon, write_metrics, daemon, out);
}

void metrics_release(struct metrics *metrics)
{
    table_release(&metrics->tools, free);
}
