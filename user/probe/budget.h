/* The daemon's side of the budgets, which the probe changes at the same time. */
#pragma once

#include "probe/probe.h"

#define SHARED_LOAD(field) __atomic_load_n(&(field), __ATOMIC_SEQ_CST)
#define SHARED_STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_SEQ_CST)

extern const struct budget_limits budget_no_limits;

/* Sets probe->budgets and probe->disk_budgets. The kernel makes all that is mapped resident at once, so this
 * maps only the first BUDGET_NEAR_SLOTS slots. budget_at() maps the rest when it first needs them. */
int budget_map(struct probe *probe);
/* No slot from this one on has ever held a budget. */
uint32_t budget_slots_used(const struct probe *probe);

/* How many processes the probe's tables have room for. */
static inline uint32_t budget_room(const struct probe *probe)
{
    return probe->slots - probe->slots / 8;
}

void budget_create_host(struct probe *probe);
/* NULL if the table is full, or the share of it that the user above `parent` has. */
struct budget *budget_new(struct probe *probe, enum budget_kind kind, const struct budget *parent,
                          const struct budget_limits *limits);
/* Its CPU time and bytes written stay charged to the budgets above. Accepts NULL. A budget below which
 * something still runs is left as it is, because the probe would read a free slot as limits of zero. */
void budget_free(struct probe *probe, struct budget *budget);

static inline uint32_t budget_index(const struct probe *probe, const struct budget *budget)
{
    return budget ? (uint32_t)(budget - probe->budgets) : BUDGET_NONE;
}

/* NULL for BUDGET_NONE. */
struct budget *budget_at(const struct probe *probe, uint32_t index);
struct budget *budget_parent(const struct probe *probe, const struct budget *budget);
struct disk_budget *budget_disk(const struct probe *probe, const struct budget *budget);
int64_t budget_use(const struct budget *budget, enum meter meter);
bool budget_running(const struct budget *budget);

void budget_copy_limits(struct budget_limits *shared, const struct budget_limits *limits);

static inline void budget_set_limits(struct budget *budget, const struct budget_limits *limits)
{
    budget_copy_limits(&budget->limits, limits);
}

/* Puts a job under another parent, with all that it uses. */
void budget_move(struct probe *probe, struct budget *job, struct budget *parent);
/* Subtracts all that the budget uses from the budgets above it, and leaves it with no parent. */
void budget_detach(struct probe *probe, struct budget *budget);
/* Marks the budget as ending, so that nothing below it can fork or grow. */
void budget_end(struct budget *budget);
/* Whether it, or a budget above it, is ending. */
bool budget_ending(const struct probe *probe, const struct budget *budget);
bool budget_within(const struct probe *probe, const struct budget *budget, const struct budget *outer);
/* Refunds the processes, threads and memory of a job whose processes a walk has released. */
void budget_clear_running(struct probe *probe, struct budget *job);
