#include "tools/learn/call_usage.h"

#include <sys/param.h>

enum {
    MIB = 1 << 20,
};

static const char *const members[RESOURCE_COUNT] = {
    [RESOURCE_PROCESSES] = "peak_processes",
    [RESOURCE_THREADS] = "peak_threads",
    [RESOURCE_MEMORY] = "peak_memory_bytes",
    [RESOURCE_CPU_TIME] = "cpu_ms",
    [RESOURCE_TIMEOUT] = "duration_ms",
    [RESOURCE_REPLY_TIMEOUT] = "reply_ms",
    [RESOURCE_DISK_WRITES] = "peak_disk_write_bytes",
};

/* The time for which a call was paused does not count toward its timeouts. */
static const char *const pauses[RESOURCE_COUNT] = {
    [RESOURCE_TIMEOUT] = "paused_ms",
    [RESOURCE_REPLY_TIMEOUT] = "reply_paused_ms",
};

bool usage_covers(enum resource resource)
{
    return members[resource];
}

struct resources usage_read(const struct record *record)
{
    struct resources usage = {0};

    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        int64_t value = usage_covers(resource) ? record_integer(record, members[resource], -1) : -1;
        int64_t paused = pauses[resource] ? record_integer(record, pauses[resource], 0) : 0;

        if (value >= 0)
            resources_set(&usage, resource, (uint64_t)MAX(value - paused, 0));
    }
    return usage;
}

void usage_format(enum resource resource, uint64_t value, struct buffer *out)
{
    if (resource == RESOURCE_MEMORY || resource == RESOURCE_DISK_WRITES)
        buffer_add_format(out, "%.1fMiB", (double)value / MIB);
    else if (resource_is_duration(resource))
        buffer_add_format(out, "%.*fs", value < 10000 ? 3 : 1, (double)value / 1000);
    else
        resource_format(resource, value, out);
}
