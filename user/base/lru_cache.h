/* A map from texts to blocks of memory that keeps within a size, by forgetting what has long been unused. */
#pragma once

#include "base/table.h"

/* Zero it and set `size`. It holds at most twice that many bytes, and forgets nothing under that many. */
struct recall {
    size_t size;
    size_t used; /* by the young */
    struct table young;
    struct table old;
};

void recall_release(struct recall *recall);
/* Returns a zeroed block, which replaces any that the key had. A block lasts until the next put or get. */
void *recall_put(struct recall *recall, const char *key, size_t size);
void *recall_get(struct recall *recall, const char *key);
void recall_remove(struct recall *recall, const char *key);
