/* What a call or a session may use: its resources with the defaults filled in. */
#pragma once

#include "bpf/contract.h"
#include "bpf/disk_contract.h"
#include "policy/resources.h"

struct limits {
    struct resources resources; /* every one has a value */
    uint32_t observed;          /* a bit for each resource that is reported and not enforced */
    bool kills_containers;      /* a policy itself says `on_session_end: kill`, which is also the default */
};

/* `given` over `defaults`, held under `ceiling`. --observe relaxes only what the ceiling leaves open. */
struct limits limits_make(const struct resources *defaults, const struct resources *given,
                          const struct resources *ceiling, bool observe);

struct limits limits_unlimited(void);

static inline uint64_t limits_value(const struct limits *limits, enum resource resource)
{
    return limits->resources.value[resource];
}

static inline bool limits_enforce(const struct limits *limits, enum resource resource)
{
    return !(limits->observed & 1U << resource);
}

/* The resource's value, or RESOURCE_UNLIMITED if it is only observed. */
static inline uint64_t limits_enforced_value(const struct limits *limits, enum resource resource)
{
    return limits_enforce(limits, resource) ? limits_value(limits, resource) : RESOURCE_UNLIMITED;
}

/* Whether an action, such as on_return, is `kill` and is enforced. */
bool limits_kill(const struct limits *limits, enum resource action);

/* Raises each limit of `total` that is looser in `other`. */
void limits_loosen(struct limits *total, const struct limits *other);
/* Adds the probe's limits of `other` to those of `total`, that many times. */
void limits_add(struct limits *total, const struct limits *other, size_t times);
/* Whether `other` permits anything that the probe would stop under `limits`. */
bool limits_stricter(const struct limits *limits, const struct limits *other);

/* In the probe's units. */
struct budget_limits limits_for_probe(const struct limits *limits);
struct disk_limits limits_for_disk(const struct limits *limits);
/* Replaces each value that the probe has a different one for. */
void limits_read_probe(struct limits *limits, const struct budget_limits *from,
                       const struct disk_limits *disk);
/* The resource that sets a limit of the probe. */
enum resource limit_resource(enum limit_kind limit);
