/* A map from strings to blocks of memory. It stays within a size by forgetting what has not been used for
 * longest. */
#pragma once

#include "base/table.h"

/* Zero it and set `size`. It forgets nothing while it holds fewer than `size` bytes, and never holds more
 * than twice that. */
struct lru_cache {
    size_t size;
    size_t used; /* bytes in `young`; when it is full, `old` is dropped and `young` takes its place */
    struct table young;
    struct table old;
};

void lru_cache_release(struct lru_cache *cache);
/* Returns a zeroed block, which replaces any that the key had. A block lasts until the next put or get. */
void *lru_cache_put(struct lru_cache *cache, const char *key, size_t size);
void *lru_cache_get(struct lru_cache *cache, const char *key);
void lru_cache_remove(struct lru_cache *cache, const char *key);
