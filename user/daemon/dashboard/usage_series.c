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

static void halve(struct usage_series *usage_series)
{
    usage_series->count /= 2;
    for (size_t i = 0; i < usage_series->count; i++) {
        const struct point *pair = &usage_series->points[2 * i];

        usage_series->points[i] = (struct point){pair[1].age, higher(pair[0].level, pair[1].level)};
    }
}

void usage_series_add(struct usage_series *usage_series, int64_t age, struct level now, struct level peak)
{
    if (peak.processes > usage_series->peak.processes)
        now.processes = MAX(now.processes, peak.processes);
    if (peak.pages > usage_series->peak.pages)
        now.pages = MAX(now.pages, peak.pages);
    usage_series->peak = higher(usage_series->peak, now);
    usage_series->due = age + MAX(USAGE_SERIES_SHORTEST_STEP, age / STEPS_PER_AGE);
    /* Most calls start nothing, and need no room. */
    if (!usage_series->peak.processes)
        return;
    if (usage_series->count == USAGE_SERIES_MAX_POINTS)
        halve(usage_series);
    if (usage_series->count == usage_series->capacity) {
        usage_series->capacity = MAX(FIRST_CAPACITY, 2 * usage_series->capacity);
        usage_series->points =
            memory_resize(usage_series->points, usage_series->capacity, sizeof(*usage_series->points));
    }
    usage_series->points[usage_series->count++] = (struct point){age, now};
}

void usage_series_release(struct usage_series *usage_series)
{
    free(usage_series->points);
}
