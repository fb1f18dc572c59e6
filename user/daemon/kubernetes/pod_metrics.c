#include "daemon/kubernetes/pod_metrics.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/conn/metric_head.h"

static const struct {
    const char *name;
    const char *type;
    const char *help;
} metrics[POD_METRIC_COUNT] = {
    [POD_PROCESSES] = {"processes", "gauge", "A container's fenced processes, its server included."},
    [POD_MEMORY] = {"memory_bytes", "gauge", "Memory charged to those processes."},
    [POD_CALLS] = {"calls_total", "counter", "Decisions on a container's tool calls."},
    [POD_DENIALS] = {"denials_total", "counter", "Those of them that were denials."},
    [POD_STOPS] = {"stops_total", "counter", "Stops at a resource limit in a container."},
};

struct container_counts {
    struct pod_name name;
    int64_t values[POD_METRIC_COUNT];
};

void pod_metrics_add(const struct pods *pods, const struct session *session, enum pod_metric metric,
                     int64_t amount)
{
    struct pod *pod = pods_find(pods, session->pod);

    if (!pod)
        return;

    const char *name = session->pod->container;
    struct container_counts *counts = table_get(&pod->containers, name, strlen(name) + 1);

    if (!counts) {
        counts = memory_new(1, sizeof(*counts));
        counts->name = *session->pod;
        table_put(&pod->containers, name, strlen(name) + 1, counts);
    }
    counts->values[metric] += amount;
}

struct writing {
    enum pod_metric metric;
    struct buffer *out;
};

/* The gauges are summed anew for each scrape. */
static bool write_container(void *item, void *context)
{
    struct container_counts *counts = item;
    const struct writing *writing = context;

    buffer_add_format(writing->out,
                      "forkfence_pod_%s{namespace=\"%s\",pod=\"%s\",container=\"%s\"} %" PRId64 "\n",
                      metrics[writing->metric].name, counts->name.namespace, counts->name.name,
                      counts->name.container, MAX(counts->values[writing->metric], 0));
    if (writing->metric <= POD_MEMORY)
        counts->values[writing->metric] = 0;
    return true;
}

void pod_metrics_write(struct pods *pods, struct buffer *out)
{
    const struct session *session;
    struct pod *pod;

    TAILQ_FOREACH(session, &pods->daemon->sessions, link) {
        /* A sidecar's first session only holds its connection, and a nested one is part of its outer one. */
        if (!session->started || !session->budget || session->outer)
            continue;
        pod_metrics_add(pods, session, POD_PROCESSES, budget_use(session->budget, METER_PROCESSES));
        pod_metrics_add(pods, session, POD_MEMORY, budget_use(session->budget, METER_MEMORY) * getpagesize());
    }
    for (enum pod_metric metric = 0; metric < POD_METRIC_COUNT; metric++) {
        metric_head_add(out, "pod_", metrics[metric].name, metrics[metric].type, metrics[metric].help);
        TAILQ_FOREACH(pod, &pods->all, link)
            table_filter(&pod->containers, write_container, &(struct writing){metric, out});
    }
}
