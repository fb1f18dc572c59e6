/* A job's levels are the budgets that it is charged to: its own, those above it, and its container's. These
 * functions sum pages for each level in a tally (measured_limit.h). */
#pragma once

#include "probe/probe.h"

/* Whether the budget would be over its limit with this many pages more than the probe has charged. */
bool level_may_be_over(const struct budget *budget, int64_t more);

/* Adds `whole` to the session and the host, and `own` to the other levels, where only calls are summed. */
void levels_add(const struct probe *probe, int64_t *tally, uint32_t job, int64_t own, int64_t whole);
/* Adds pages so that each level counts only the largest such amount. `largest` is a tally of those so far. */
void levels_add_largest(const struct probe *probe, int64_t *tally, int64_t *largest, uint32_t job,
                        int64_t pages);
/* Whether the tally shows any level over its limit. */
bool levels_are_over(const struct probe *probe, const int64_t *tally, uint32_t job);
/* Whether any level would be over its limit with more pages than the probe has charged it: those of
 * `uncharged`, a tally that may be NULL, and `more`. */
bool levels_may_be_over(const struct probe *probe, uint32_t job, const int64_t *uncharged, int64_t more);
/* The index of the widest budget whose processes must be summed together with the job's: its outermost
 * session, or a budget above that which may be over its limit in the same way. */
uint32_t levels_widest_in_doubt(const struct probe *probe, uint32_t job, const int64_t *uncharged);
