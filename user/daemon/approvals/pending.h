/* Calls that await approval. Their gates keep them, and repeat them to the next daemon. */
#pragma once

#include "daemon/conn/connection.h"

/* Appends a description of each call that `viewer` may see, oldest first. */
void approval_list(const struct connection *viewer, cJSON *descriptions);
size_t approval_count(const struct daemon *daemon);
/* Whether it may approve the calls that it sees, and not only deny them. */
bool approval_is_open_to(const struct connection *decider);
/* Approves or denies one. `reason` may be NULL. -ENOENT if `decider` can see no such call. */
int approval_decide(const struct connection *decider, const char *id, bool allow, const char *reason,
                    struct error *error);

/* A gate's `hold` and `withdraw`. */
int approval_hold(struct connection *gate, const cJSON *message, struct error *error);
int approval_withdraw(struct connection *gate, const cJSON *message, struct error *error);
/* For a gate that has gone. */
void approval_forget(struct connection *gate);
