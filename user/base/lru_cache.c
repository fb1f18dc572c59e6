#include "base/lru_cache.h"

#include <string.h>

#include "base/memory.h"

enum {
    OVERHEAD = 96, /* of an item in a table and in the heap */
};

struct item {
    size_t weight;
    _Alignas(max_align_t) char block[];
};

void recall_release(struct recall *recall)
{
    table_release(&recall->young, free);
    table_release(&recall->old, free);
}

static void *keep(struct recall *recall, const char *key, struct item *item)
{
    if (recall->used + item->weight > recall->size) {
        table_release(&recall->old, free);
        recall->old = recall->young;
        recall->young = (struct table){0};
        recall->used = 0;
    }
    recall->used += item->weight;
    table_put(&recall->young, key, strlen(key), item);
    return item->block;
}

void recall_remove(struct recall *recall, const char *key)
{
    struct item *item = table_remove(&recall->young, key, strlen(key));

    if (item)
        recall->used -= item->weight;
    free(item ?: table_remove(&recall->old, key, strlen(key)));
}

void *recall_put(struct recall *recall, const char *key, size_t size)
{
    struct item *item = memory_new(1, sizeof(*item) + size);

    item->weight = size + strlen(key) + OVERHEAD;
    recall_remove(recall, key);
    return keep(recall, key, item);
}

void *recall_get(struct recall *recall, const char *key)
{
    struct item *item = table_get(&recall->young, key, strlen(key));

    if (item)
        return item->block;
    item = table_remove(&recall->old, key, strlen(key));
    return item ? keep(recall, key, item) : NULL;
}
