#include "daemon/dashboard/usage_series.h"

#include <sys/param.h>

#include "base/memory.h"

enum {
    STEPS_PER_AGE = 50,
    FIRST_CAPACITY = 8,
};

static struct level higher(struct level a, struct level b)
{
    return (struct level){MAX(a.processes, b.processes), MAX(a.pages, b.pages)};
}

static void halve(struct trace *trace)
{
    trace->count /= 2;
    for (size_t i = 0; i < trace->count; i++) {
        const struct point *pair = &trace->points[2 * i];

        trace->points[i] = (struct point){pair[1].age, higher(pair[0].level, pair[1].level)};
    }
}

void trace_add(struct trace *trace, int64_t age, struct level now, struct level peak)
{
    if (peak.processes > trace->peak.processes)
        now.processes = MAX(now.processes, peak.processes);
    if (peak.pages > trace->peak.pages)
        now.pages = MAX(now.pages, peak.pages);
    trace->peak = higher(trace->peak, now);
    trace->due = age + MAX(TRACE_SHORTEST_STEP, age / STEPS_PER_AGE);
    /* Most calls start nothing, and need no room. */
    if (!trace->peak.processes)
        return;
    if (trace->count == TRACE_MAX_POINTS)
        halve(trace);
    if (trace->count == trace->capacity) {
        trace->capacity = MAX(FIRST_CAPACITY, 2 * trace->capacity);
        trace->points = memory_resize(trace->points, trace->capacity, sizeof(*trace->points));
    }
    trace->points[trace->count++] = (struct point){age, now};
}

void trace_release(struct trace *trace)
{
    free(trace->points);
}
