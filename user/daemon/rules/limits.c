#include "daemon/rules/limits.h"

#include "base/units.h"
#include "policy/disk_values.h"

static const enum resource resource_of[LIMIT_COUNT] = {
    [LIMIT_PROCESSES] = RESOURCE_PROCESSES,   [LIMIT_THREADS] = RESOURCE_THREADS,
    [LIMIT_MEMORY] = RESOURCE_MEMORY,         [LIMIT_CPU_TIME] = RESOURCE_CPU_TIME,
    [LIMIT_SPAWN_RATE] = RESOURCE_SPAWN_RATE, [LIMIT_UNREAPED] = RESOURCE_PROCESSES,
    [LIMIT_CAPACITY] = RESOURCE_PROCESSES,    [LIMIT_DISK_WRITES] = RESOURCE_DISK_WRITES,
};

enum resource limit_resource(enum limit_kind limit)
{
    return resource_of[limit];
}

static bool says_kill(const struct resources *resources)
{
    return resources_has(resources, RESOURCE_ON_SESSION_END) &&
           resources->value[RESOURCE_ON_SESSION_END] == ACTION_KILL;
}

struct limits limits_make(const struct resources *defaults, const struct resources *given,
                          const struct resources *ceiling, bool observe)
{
    struct limits limits = {*defaults, observe ? ~ceiling->given : 0, says_kill(given) || says_kill(ceiling)};

    /* A ceiling that makes calls wait does so for everyone who has not asked for something stricter. */
    if (resources_wait(ceiling)) {
        struct resources waiting = *ceiling;

        waiting.given &= 1U << RESOURCE_ON_LIMIT | 1U << RESOURCE_MAX_WAIT;
        resources_overlay(&limits.resources, &waiting);
    }
    resources_overlay(&limits.resources, given);
    for (int resource = 0; resource < RESOURCE_COUNT; resource++) {
        /* A budget has one number for each limit, and the one to enforce is the ceiling's. */
        if (observe && resources_has(ceiling, resource))
            limits.resources.value[resource] = ceiling->value[resource];
    }
    resources_clamp(&limits.resources, ceiling);
    return limits;
}

struct limits limits_unlimited(void)
{
    struct limits limits = {.resources = resources_default_call()};

    resources_set(&limits.resources, RESOURCE_PROCESSES, RESOURCE_UNLIMITED);
    resources_set(&limits.resources, RESOURCE_MAX_WAIT, RESOURCE_DEFAULT_MAX_WAIT_MS);
    return limits;
}

bool limits_kill(const struct limits *limits, enum resource action)
{
    return limits_value(limits, action) == ACTION_KILL && limits_enforce(limits, action);
}

void limits_loosen(struct limits *total, const struct limits *other)
{
    for (int resource = 0; resource < RESOURCE_COUNT; resource++) {
        if (limits_value(other, resource) > limits_value(total, resource))
            total->resources.value[resource] = limits_value(other, resource);
    }
    total->observed |= other->observed;
    total->kills_containers &= other->kills_containers;
}

static void add_one(struct limits *total, const struct limits *other, size_t times, enum resource resource)
{
    uint64_t *sum = &total->resources.value[resource];
    uint64_t more;

    if (__builtin_mul_overflow(limits_value(other, resource), times, &more) ||
        __builtin_add_overflow(*sum, more, sum))
        *sum = RESOURCE_UNLIMITED;
}

void limits_add(struct limits *total, const struct limits *other, size_t times)
{
    for (int limit = 0; limit < LIMIT_SETTABLE; limit++)
        add_one(total, other, times, resource_of[limit]);
    add_one(total, other, times, RESOURCE_DISK_WRITES);
    /* The bits above the largest size would be read as a window. */
    if (limits_value(total, RESOURCE_DISK_WRITES) > UNITS_MAX_SIZE)
        total->resources.value[RESOURCE_DISK_WRITES] = RESOURCE_UNLIMITED;
    total->observed |= other->observed;
}

bool limits_stricter(const struct limits *limits, const struct limits *other)
{
    for (int limit = 0; limit < LIMIT_SETTABLE; limit++) {
        if (limits_value(other, resource_of[limit]) > limits_value(limits, resource_of[limit]))
            return true;
    }
    return limits_value(other, RESOURCE_DISK_WRITES) > limits_value(limits, RESOURCE_DISK_WRITES);
}

struct budget_limits limits_for_probe(const struct limits *limits)
{
    struct budget_limits converted = {.refuse = limits_value(limits, RESOURCE_ON_LIMIT) == ACTION_REFUSE};

    for (int limit = 0; limit < LIMIT_SETTABLE; limit++) {
        uint64_t value = limits_value(limits, resource_of[limit]);

        if (limit == LIMIT_MEMORY)
            value /= (uint64_t)getpagesize();
        converted.max[limit] = value < BUDGET_UNLIMITED ? (uint32_t)value : BUDGET_UNLIMITED;
    }
    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        if (limit != LIMIT_CAPACITY && !limits_enforce(limits, resource_of[limit]))
            converted.observed |= 1U << limit;
    }
    return converted;
}

struct disk_limits limits_for_disk(const struct limits *limits)
{
    uint64_t value = limits_value(limits, RESOURCE_DISK_WRITES);
    struct disk_limits converted = {.has_floor = resources_limit(&limits->resources, RESOURCE_DISK_FREE)};

    if (value != RESOURCE_UNLIMITED) {
        converted.max = disk_value_bytes(value);
        converted.window_seconds = disk_writes_window_seconds(value);
    }
    return converted;
}

void limits_read_probe(struct limits *limits, const struct budget_limits *from,
                       const struct disk_limits *disk)
{
    struct budget_limits own = limits_for_probe(limits);

    for (int limit = 0; limit < LIMIT_SETTABLE; limit++) {
        uint64_t value = from->max[limit] * (uint64_t)(limit == LIMIT_MEMORY ? getpagesize() : 1);

        if (from->max[limit] != own.max[limit])
            resources_set(&limits->resources, resource_of[limit],
                          from->max[limit] == BUDGET_UNLIMITED ? RESOURCE_UNLIMITED : value);
    }
    resources_set(&limits->resources, RESOURCE_DISK_WRITES, disk->max ?: RESOURCE_UNLIMITED);
    resources_set(&limits->resources, RESOURCE_ON_LIMIT, from->refuse ? ACTION_REFUSE : ACTION_KILL);
}
