/* Who ends when a limit of several calls is reached. Pure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/contract.h"

/* A call, or a job that has none. */
struct victim_candidate {
    int64_t use;
    bool ending; /* what it uses will soon be free */
    bool is_server;
    void *owner;
    uint32_t user;
};

/* The candidate to end, or NULL if the trouble is over or none of them is its cause. `total` is what the
 * budget uses now, and `max` its limit. If one user holds more than half of that, it is one of theirs. */
const struct victim_candidate *victim_choose(enum limit_kind limit, int64_t total, int64_t max,
                                             const struct victim_candidate *candidates, size_t count);
