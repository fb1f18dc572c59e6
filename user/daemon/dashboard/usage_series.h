/* A call's processes and memory over time, in bounded room. Pure. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    USAGE_SERIES_MAX_POINTS = 256,
    USAGE_SERIES_SHORTEST_STEP_MS = 100,
};

struct level {
    uint32_t processes;
    uint32_t pages;
};

struct point {
    int64_t age; /* of the call, in milliseconds */
    struct level level;
};

/* A zeroed struct is an empty series. */
struct usage_series {
    struct point *points;
    size_t count;
    size_t capacity;
    struct level peak;
    int64_t due; /* the age at which it wants its next point; the steps grow with the age */
};

/* `peak` is the kernel's, so a spike between two points shows in the second. */
void usage_series_add(struct usage_series *series, int64_t age, struct level now, struct level peak);
void usage_series_release(struct usage_series *series);
