/* Whether a call can have no fate but its reply, which then need not wait for the daemon. */
#pragma once

#include "protocol/fields.h"

struct calm {
    void *page; /* the probe's pulses, read-only; NULL if the daemon has lent none */
    uint32_t place;
};

/* What a verdict says: that the session had no job and no note, and its pulse then. */
struct calm_mark {
    bool calm;
    int64_t pulse; /* -1 without a probe */
};

/* Borrows `fd`, which came with `ready`. */
void calm_watch(struct calm *calm, const cJSON *ready, int fd);
void calm_release(struct calm *calm);

struct calm_mark calm_read_mark(const cJSON *verdict);
bool calm_has_lasted(const struct calm *calm, struct calm_mark mark);
