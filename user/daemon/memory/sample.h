/* What the sampler reads of one process, and which processes it reads. */
#pragma once

#include "probe/processes.h"
#include "probe/smaps.h"

struct sample {
    struct process process;
    uint32_t serial; /* of its job */
    uint32_t group;  /* the index of a budget; no limit that is in doubt needs the samples of two groups */
    struct smaps smaps;
    bool near_limit; /* a budget of its may be over its limit; if not, it is read only for a peak */
    int read_error;  /* a negative errno if its page tables cannot be read; the probe's counters then stand in
                      */
};

struct sample_list {
    struct sample *samples;
    size_t count;
};

/* Whether a call or job whose limits are in `budget` may be at a new peak with this much shared memory. */
bool sample_may_be_at_peak(const struct budget *budget, int64_t shared);

/* Takes the address spaces under each budget that would be over its limit if none of them shared a page, in
 * the order of their groups. It reads only the probe's maps, so any thread may call it.
 *
 * `own_budgets` is NULL, or has for each job the index of the budget with its limits. Then the list also has
 * each call that its shared memory may have taken to a new peak. */
struct sample_list sample_choose(const struct probe *probe, const uint32_t *own_budgets);
