/* The map `users`, which gives the index of each user's budget. The probe adds to it too. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "probe/budget.h"

/* NULL if the user has none. */
struct budget *user_budget_find(const struct probe *probe, uid_t uid);
/* The user's budget. If they have none, this makes one with these limits. NULL if a table is full. */
struct budget *user_budget_get(struct probe *probe, uid_t uid, const struct budget_limits *limits);
/* Appends the uid_t of each user who has a budget. */
void user_budget_list(const struct probe *probe, struct buffer *uids);
/* Nothing may be charged to it, now or later. */
void user_budget_free(struct probe *probe, struct budget *budget);
