/* Reading a whole hash map of the probe's, in batches. */
#pragma once

#include "base/buffer.h"

struct map_entries {
    struct buffer keys; /* this and the next are arrays of `count` items */
    struct buffer values;
    size_t count;
};

/* `entries` must be zero. After an error it has what was read until then. */
int map_entries_read(int fd, size_t key_size, size_t value_size, struct map_entries *entries);
void map_entries_release(struct map_entries *entries);
