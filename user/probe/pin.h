/* Pinned maps and links, which keep the limits in force while no daemon runs. */
#pragma once

#include <glob.h>
#include <linux/bpf.h>

#include "probe/probe.h"

/* A descriptor, or a negative errno. */
int pin_open(const char *directory, const char *name);
/* All zero unless `fd` is a map. */
struct bpf_map_info pin_map_info(int fd);

/* 1 if `directory` holds maps that this probe can take over, with their sizes in `options`; 0 if it holds
 * none; or an error. Pins of another layout are moved to a directory beside it, and stay in force. */
int pin_inspect(const char *directory, struct probe_options *options, struct error *error);
/* The directories to which pin_inspect() has moved pins. The caller frees the list with globfree(). */
glob_t pin_find_old(const char *directory);
/* Makes an object that is not yet loaded use those maps. */
int pin_reuse(const char *directory, struct bpf_object *object);
/* Pins the probe, and only then lets go of the programs that were pinned before. */
int pin_store(const char *directory, const struct probe *probe);
void pin_remove(const char *directory);
