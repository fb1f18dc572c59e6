/* What a call or a session may use: its resources with the defaults filled in. Pure. */
#pragma once

#include "bpf/contract.h"
#include "policy/resources.h"

struct allowance {
    struct resources resources; /* every one has a value */
    uint32_t observed;          /* a bit for each resource that is reported and not enforced */
    bool kills_containers;      /* on_session_end is `kill` by a policy's word, and not by default */
};

/* `given` over `defaults`, held under `ceiling`. --observe relaxes only what the ceiling leaves open. */
struct allowance allowance_make(const struct resources *defaults, const struct resources *given,
                                const struct resources *ceiling, bool observe);

struct allowance allowance_unlimited(void);

static inline uint64_t allowance_value(const struct allowance *allowance, enum resource resource)
{
    return allowance->resources.value[resource];
}

static inline bool allowance_enforces(const struct allowance *allowance, enum resource resource)
{
    return !(allowance->observed & 1U << resource);
}

/* Whether an action, such as on_return, is `kill` and is enforced. */
bool allowance_kills(const struct allowance *allowance, enum resource action);

/* Makes `total` as loose as either, or room enough for both. */
void allowance_loosen(struct allowance *total, const struct allowance *other);
void allowance_add(struct allowance *total, const struct allowance *other);
/* Whether `other` permits anything that the probe would stop under `allowance`. */
bool allowance_stricter(const struct allowance *allowance, const struct allowance *other);

/* In the probe's units. */
struct budget_limits allowance_limits(const struct allowance *allowance);
/* The resource that sets a limit of the probe. */
enum resource allowance_resource(enum limit_kind limit);
