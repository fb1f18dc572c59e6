#include "daemon/dashboard/usage_series.h"

#include <sys/param.h>

#include "base/memory.h"

enum {
    STEPS_PER_AGE = 50,
    FIRST_CAPACITY = 8,
};

static struct usage_sample higher(struct usage_sample a, struct usage_sample b)
{
    return (struct usage_sample){MAX(a.processes, b.processes), MAX(a.pages, b.pages)};
}

static void halve(struct usage_series *series)
{
    series->count /= 2;
    for (size_t i = 0; i < series->count; i++) {
        const struct point *pair = &series->points[2 * i];

        series->points[i] = (struct point){pair[1].age, higher(pair[0].level, pair[1].level)};
    }
}

void usage_series_add(struct usage_series *series, int64_t age, struct usage_sample now,
                      struct usage_sample peak)
{
    if (peak.processes > series->peak.processes)
        now.processes = MAX(now.processes, peak.processes);
    if (peak.pages > series->peak.pages)
        now.pages = MAX(now.pages, peak.pages);
    series->peak = higher(series->peak, now);
    series->due = age + MAX(USAGE_SERIES_SHORTEST_STEP_MS, age / STEPS_PER_AGE);
    /* Most calls start nothing, and need no room. */
    if (!series->peak.processes)
        return;
    if (series->count == USAGE_SERIES_MAX_POINTS)
        halve(series);
    if (series->count == series->capacity) {
        series->capacity = MAX(FIRST_CAPACITY, 2 * series->capacity);
        series->points = memory_resize(series->points, series->capacity, sizeof(*series->points));
    }
    series->points[series->count++] = (struct point){age, now};
}

void usage_series_release(struct usage_series *series)
{
    free(series->points);
}
