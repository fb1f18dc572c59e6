#include "base/lru_cache.h"

#include <string.h>

#include "base/memory.h"

enum {
    OVERHEAD = 96, /* of an item in a table and in the heap */
};

struct lru_item {
    size_t weight;
    _Alignas(max_align_t) char block[];
};

void lru_cache_release(struct lru_cache *cache)
{
    table_release(&cache->young, free);
    table_release(&cache->old, free);
}

static void *keep(struct lru_cache *cache, const char *key, struct lru_item *item)
{
    if (cache->used + item->weight > cache->size) {
        table_release(&cache->old, free);
        cache->old = cache->young;
        cache->young = (struct table){0};
        cache->used = 0;
    }
    cache->used += item->weight;
    table_put(&cache->young, key, strlen(key), item);
    return item->block;
}

void lru_cache_remove(struct lru_cache *cache, const char *key)
{
    struct lru_item *item = table_remove(&cache->young, key, strlen(key));

    if (item)
        cache->used -= item->weight;
    free(item ?: table_remove(&cache->old, key, strlen(key)));
}

void *lru_cache_put(struct lru_cache *cache, const char *key, size_t size)
{
    struct lru_item *item = memory_new(1, sizeof(*item) + size);

    item->weight = size + strlen(key) + OVERHEAD;
    lru_cache_remove(cache, key);
    return keep(cache, key, item);
}

void *lru_cache_get(struct lru_cache *cache, const char *key)
{
    struct lru_item *item = table_get(&cache->young, key, strlen(key));

    if (item)
        return item->block;
    item = table_remove(&cache->old, key, strlen(key));
    return item ? keep(cache, key, item) : NULL;
}
