/* Pinned maps and links, which keep the limits in force while no daemon runs. */
#pragma once

#include "probe/probe.h"

/* 1 if `directory` holds maps that this probe can take over, with their sizes in `options`; 0 if it holds
 * none, or none that a process needs; or an error. */
int pin_inspect(const char *directory, struct probe_options *options, struct error *error);
/* Makes an object that is not yet loaded use those maps. */
int pin_reuse(const char *directory, struct bpf_object *object);
/* Pins the probe, and only then lets go of the programs that were pinned before. */
int pin_store(const char *directory, const struct probe *probe);
void pin_remove(const char *directory);
