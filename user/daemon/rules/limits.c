#include "daemon/rules/limits.h"

static const enum resource resource_of[LIMIT_COUNT] = {
    [LIMIT_PROCESSES] = RESOURCE_PROCESSES,   [LIMIT_THREADS] = RESOURCE_THREADS,
    [LIMIT_MEMORY] = RESOURCE_MEMORY,         [LIMIT_CPU_TIME] = RESOURCE_CPU_TIME,
    [LIMIT_SPAWN_RATE] = RESOURCE_SPAWN_RATE, [LIMIT_UNREAPED] = RESOURCE_PROCESSES,
    [LIMIT_CAPACITY] = RESOURCE_PROCESSES,
};

enum resource allowance_resource(enum limit_kind limit)
{
    return resource_of[limit];
}

static bool says_kill(const struct resources *resources)
{
    return resources_has(resources, RESOURCE_ON_SESSION_END) &&
           resources->value[RESOURCE_ON_SESSION_END] == ACTION_KILL;
}

struct allowance allowance_make(const struct resources *defaults, const struct resources *given,
                                const struct resources *ceiling, bool observe)
{
    struct allowance allowance = {*defaults, observe ? ~ceiling->given : 0,
                                  says_kill(given) || says_kill(ceiling)};

    resources_overlay(&allowance.resources, given);
    for (int resource = 0; resource < RESOURCE_COUNT; resource++) {
        /* A budget has one number for each limit, and the one to enforce is the ceiling's. */
        if (observe && resources_has(ceiling, resource))
            allowance.resources.value[resource] = ceiling->value[resource];
    }
    resources_clamp(&allowance.resources, ceiling);
    return allowance;
}

struct allowance allowance_unlimited(void)
{
    struct allowance allowance = {.resources = resources_default_call()};

    resources_set(&allowance.resources, RESOURCE_PROCESSES, RESOURCE_UNLIMITED);
    return allowance;
}

bool allowance_kills(const struct allowance *allowance, enum resource action)
{
    return allowance_value(allowance, action) == ACTION_KILL && allowance_enforces(allowance, action);
}

void allowance_loosen(struct allowance *total, const struct allowance *other)
{
    for (int resource = 0; resource < RESOURCE_COUNT; resource++) {
        if (allowance_value(other, resource) > allowance_value(total, resource))
            total->resources.value[resource] = allowance_value(other, resource);
    }
    total->observed |= other->observed;
    total->kills_containers &= other->kills_containers;
}

void allowance_add(struct allowance *total, const struct allowance *other)
{
    for (int limit = 0; limit < LIMIT_SETTABLE; limit++) {
        uint64_t *sum = &total->resources.value[resource_of[limit]];

        if (__builtin_add_overflow(*sum, allowance_value(other, resource_of[limit]), sum))
            *sum = RESOURCE_UNLIMITED;
    }
    total->observed |= other->observed;
}

bool allowance_stricter(const struct allowance *allowance, const struct allowance *other)
{
    for (int limit = 0; limit < LIMIT_SETTABLE; limit++) {
        if (allowance_value(other, resource_of[limit]) > allowance_value(allowance, resource_of[limit]))
            return true;
    }
    return false;
}

struct budget_limits allowance_limits(const struct allowance *allowance)
{
    struct budget_limits converted = {.refuse = allowance_value(allowance, RESOURCE_ON_LIMIT) == ACTION_REFUSE};

    for (int limit = 0; limit < LIMIT_SETTABLE; limit++) {
        uint64_t value = allowance_value(allowance, resource_of[limit]);

        if (limit == LIMIT_MEMORY)
            value /= (uint64_t)getpagesize();
        converted.max[limit] = value < BUDGET_UNLIMITED ? (uint32_t)value : BUDGET_UNLIMITED;
    }
    for (int limit = 0; limit < LIMIT_CAPACITY; limit++) {
        if (!allowance_enforces(allowance, resource_of[limit]))
            converted.observed |= 1U << limit;
    }
    return converted;
}
