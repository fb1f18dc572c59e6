/* The streams of a server on which a line can be a call, by their inodes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/table.h"

void inputs_find(struct table *inputs, pid_t pid);
bool inputs_include(const struct table *inputs, uint64_t stream);
