/* The daemon's view of spare tags (bpf/tag.h), which a pidfd cannot reach. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/contract.h"

/* Finds a spare tag of any thread of the process, and prefers the leader's. With `foreign`, the map is
 * another daemon's, which may number pids in another namespace. Returns 1 if it found one, 0, or a negative
 * errno. */
int spare_tag_find(int map, uint32_t pid, bool foreign, struct tag *tag);
