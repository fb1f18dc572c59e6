/* The metrics that have a label for the user or the namespace. They count what a report sums. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/io/worker.h"
#include "daemon/conn/connection.h"
#include "daemon/conn/metric_head.h"
#include "history/past_call.h"
#include "protocol/fields.h"

enum {
    MAX_USERS = 256,
};

enum user_metric {
    USER_CALLS,
    USER_DENIALS,
    USER_STOPS,
    USER_CPU_MS,
    USER_WRITTEN,
    USER_PROCESSES, /* this and the next are summed anew for each scrape */
    USER_MEMORY,
    USER_METRIC_COUNT,
};

static const struct {
    const char *name;
    const char *help;
} metrics[USER_METRIC_COUNT] = {
    [USER_CALLS] = {"calls_total", "A user's calls that are over, denied ones included."},
    [USER_DENIALS] = {"denials_total", "Those of them that were denied."},
    [USER_STOPS] = {"stops_total", "Those of them that were stopped."},
    [USER_CPU_MS] = {"cpu_seconds_total", "CPU time of a user's calls that are over."},
    [USER_WRITTEN] = {"disk_write_bytes_total", "Bytes that those calls have written to disk."},
    [USER_PROCESSES] = {"processes", "A user's fenced processes, servers included."},
    [USER_MEMORY] = {"memory_bytes", "Memory charged to those processes."},
};

struct user_counts {
    uid_t uid;
    char *namespace; /* or NULL */
    char *labels;    /* the thread's until `is_named` */
    bool is_named;
    int64_t values[USER_METRIC_COUNT];
};

struct user_metrics {
    struct worker *worker; /* looks up names, which may block */
    struct table by_uid;
    struct user_counts others;
};

extern struct feature user_metrics_feature;

static void look_up_name(void *task)
{
    struct user_counts *counts = task;
    CLEANUP(freep) char *name = past_call_user_name(counts->uid, counts->namespace);
    CLEANUP(buffer_release) struct buffer printable = {0};
    struct buffer labels = {0};

    /* Prometheus quotes a text that has no control character as JSON does. */
    text_add_printable(&printable, name, strlen(name));
    buffer_add_text(&labels, "user=");
    json_add_string(&labels, buffer_text(&printable), printable.length);
    buffer_add_format(&labels, ",uid=\"%u\"", counts->uid);
    counts->labels = buffer_take(&labels);
}

static void finish_lookup(void *counts, bool abandoned)
{
    (void)abandoned;
    ((struct user_counts *)counts)->is_named = true;
}

static struct user_counts *counts_of(struct user_metrics *all, const struct session *session)
{
    uid_t uid = session->user->uid;
    struct user_counts *counts = table_get(&all->by_uid, &uid, sizeof(uid));

    if (counts || all->by_uid.count == MAX_USERS)
        return counts ?: &all->others;
    counts = memory_new(1, sizeof(*counts));
    counts->uid = uid;
    counts->namespace = session->pod ? memory_copy(session->pod->namespace) : NULL;
    table_put(&all->by_uid, &uid, sizeof(uid), counts);
    worker_submit(all->worker, look_up_name, finish_lookup, counts);
    return counts;
}

static bool is_denial(const struct session *session, const char *event, const cJSON *record)
{
    if (text_equal(event, "approval"))
        return text_equal(fields_text(record, "outcome"), "denied") ||
               text_equal(fields_text(record, "outcome"), "timeout");
    return text_equal(event, "call.start") && text_equal(fields_text(record, "decision"), "deny") &&
           (!session->observe || audit_rule_always_holds(fields_text(record, "rule")));
}

static void on_record_written(const struct session *session, const cJSON *record)
{
    struct user_metrics *all = FEATURE_DATA(session->daemon, user_metrics_feature);
    const char *event = fields_text(record, "event");

    if (!all || text_starts_with(event, "process."))
        return;

    /* A session's start makes the series, so that Prometheus sees them rise from 0. */
    int64_t *values = counts_of(all, session)->values;
    const char *outcome = fields_text(record, "outcome") ?: "";
    bool is_denied = is_denial(session, event, record);

    values[USER_DENIALS] += is_denied;
    values[USER_CALLS] += is_denied || text_equal(event, "call.end") ||
                          (text_equal(event, "approval") && text_equal(outcome, "cancelled"));
    if (!text_equal(event, "call.end"))
        return;
    values[USER_STOPS] += text_equal(outcome, "stopped");
    values[USER_CPU_MS] += MAX(0, fields_integer(record, "cpu_ms", 0));
    values[USER_WRITTEN] += MAX(0, fields_integer(record, "disk_write_bytes", 0));
}

struct writing {
    enum user_metric metric;
    struct buffer *out;
};

static bool write_user(void *item, void *context)
{
    struct user_counts *counts = item;
    const struct writing *writing = context;
    int64_t value = MAX(0, counts->values[writing->metric]);

    if (writing->metric >= USER_PROCESSES)
        counts->values[writing->metric] = 0;
    if (!counts->is_named)
        return true;
    buffer_add_format(writing->out, "forkfence_user_%s{%s} ", metrics[writing->metric].name, counts->labels);
    if (writing->metric == USER_CPU_MS)
        buffer_add_format(writing->out, "%.3f\n", (double)value / 1000);
    else
        buffer_add_format(writing->out, "%" PRId64 "\n", value);
    return true;
}

static void write_metrics(const struct daemon *daemon, struct buffer *out)
{
    struct user_metrics *all = FEATURE_DATA(daemon, user_metrics_feature);
    const struct session *session;

    if (!all)
        return;
    TAILQ_FOREACH(session, &daemon->sessions, link) {
        /* A session inside a fence is part of the outer one's figures. */
        if (!session->started || !session->budget || session->outer)
            continue;

        int64_t *values = counts_of(all, session)->values;

        values[USER_PROCESSES] += budget_use(session->budget, METER_PROCESSES);
        values[USER_MEMORY] += budget_use(session->budget, METER_MEMORY) * getpagesize();
    }
    for (enum user_metric metric = 0; metric < (daemon->probe ? USER_METRIC_COUNT : USER_PROCESSES);
         metric++) {
        if (metric == USER_WRITTEN && (!daemon->probe || daemon->probe->disk_obstacle))
            continue;
        metric_head_add(out, "user_", metrics[metric].name, metric < USER_PROCESSES ? "counter" : "gauge",
                        metrics[metric].help);
        table_filter(&all->by_uid, write_user, &(struct writing){metric, out});
        (void)write_user(&all->others, &(struct writing){metric, out});
    }
}

static int start(struct services *services, const struct daemon_options *options, struct error *error)
{
    (void)error;
    if (!options->dashboard.listen)
        return 0;

    struct user_metrics *all = memory_new(1, sizeof(*all));

    FEATURE_DATA(&services->daemon, user_metrics_feature) = all;
    all->worker = worker_new(services->daemon.base);
    all->others = (struct user_counts){.labels = memory_copy("user=\"(other)\",uid=\"\""), .is_named = true};
    return 0;
}

static void counts_free(void *value)
{
    struct user_counts *counts = value;

    free(counts->namespace);
    free(counts->labels);
    free(counts);
}

static void stop(struct services *services)
{
    struct user_metrics *all = TAKE(FEATURE_DATA(&services->daemon, user_metrics_feature));

    if (!all)
        return;
    worker_free(all->worker);
    table_release(&all->by_uid, counts_free);
    free(all->others.labels);
    free(all);
}

struct feature user_metrics_feature = {
    .start = start,
    .stop_listening = stop,
    .record_written = on_record_written,
    .write_metrics = write_metrics,
};
