/* Programs that are loaded only for a server that was already running, over the maps of the probe. All of
 * this can take long, and is for a worker. */
#pragma once

#include "bpf/attach.h"
#include "probe/probe.h"

struct annex;

/* Accepts NULL. */
void annex_free(struct annex *annex);

int annex_open_walk(const struct probe *probe, struct annex **opened);
/* Repeats "seize" or "release" until a pass changes nothing. -ENOSPC if a table was full. */
int annex_walk(struct annex *annex, const char *program, struct walk *walk);

/* The tap runs until it is freed. */
int annex_open_tap(const struct probe *probe, const struct tap_state *state, struct annex **opened);
int annex_ring_fd(const struct annex *annex);
