/* Reads the samples of one group, and enforces what they show. */
#pragma once

#include "base/io/worker.h"
#include "daemon/core/daemon.h"
#include "daemon/memory/sample.h"

/* Its owner sets the first three members. A round is under way while `list.count` is not 0, and its owner
 * must then touch nothing else of it. */
struct sample_round {
    struct daemon *daemon;
    struct worker *worker;
    void (*ended)(struct sample_round *round);

    struct sample_list list;
    size_t next; /* to be read */
    bool confirming;
    int64_t cost_us; /* CPU time */
};

/* Copies the samples. Rounds take turns on the worker, so a long one delays another by one turn at a time. */
void sample_round_begin(struct sample_round *round, const struct sample *samples, size_t count);
