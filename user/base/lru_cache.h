/* A map from texts to blocks of memory that keeps within a size, by forgetting what has long been unused. */
#pragma once

#include "base/table.h"

/* Zero it and set `size`. It holds at most twice that many bytes, and forgets nothing under that many. */
struct lru_cache {
    size_t size;
    size_t used; /* by the young */
    struct table young;
    struct table old;
};

void lru_cache_release(struct lru_cache *cache);
/* Returns a zeroed block, which replaces any that the key had. A block lasts until the next put or get. */
void *lru_cache_put(struct lru_cache *cache, const char *key, size_t size);
void *lru_cache_get(struct lru_cache *cache, const char *key);
void lru_cache_remove(struct lru_cache *cache, const char *key);
