/* A call's processes and memory over time, in bounded room. Pure. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    USAGE_SERIES_MAX_POINTS = 256,
    USAGE_SERIES_SHORTEST_STEP_MS = 100,
};

struct usage_sample {
    uint32_t processes;
    uint32_t pages;
};

struct point {
    int64_t age; /* of the call, in milliseconds */
    struct usage_sample level;
};

/* A zeroed struct is an empty series. */
struct usage_series {
    struct point *points;
    size_t count;
    size_t capacity;
    struct usage_sample peak;
    int64_t due; /* the age at which it wants its next point; the steps grow with the age */
};

/* `peak` is the kernel's, so a spike between two points shows in the second. */
void usage_series_add(struct usage_series *series, int64_t age, struct usage_sample now,
                      struct usage_sample peak);
void usage_series_release(struct usage_series *series);
