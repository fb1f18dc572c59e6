#include "base/table.h"

#include <string.h>

#include "base/hash.h"
#include "base/memory.h"

enum {
    FIRST_BUCKET_COUNT = 8,
};

struct table_entry {
    struct table_entry *next;
    void *value;
    uint64_t hash;
    size_t length;
    char key[];
};

void table_release(struct table *table, void (*free_value)(void *))
{
    struct table old = *table;

    *table = (struct table){0};
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (struct table_entry *entry = old.buckets[i], *next; entry; entry = next) {
            next = entry->next;
            if (free_value)
                free_value(entry->value);
            free(entry);
        }
    }
    free(old.buckets);
}

/* The link that leads to the key's entry, or the null link at the end of its chain. */
static struct table_entry **table_find(const struct table *table, uint64_t hash, const void *key,
                                       size_t length)
{
    struct table_entry **link = &table->buckets[hash & (table->bucket_count - 1)];

    for (; *link; link = &(*link)->next)
        if ((*link)->hash == hash && (*link)->length == length &&
            (!length || memcmp((*link)->key, key, length) == 0))
            break;
    return link;
}

static void table_grow(struct table *table)
{
    size_t count = table->bucket_count ? 2 * table->bucket_count : FIRST_BUCKET_COUNT;
    struct table_entry **buckets = memory_new(count, sizeof(void *));

    for (size_t i = 0; i < table->bucket_count; i++) {
        for (struct table_entry *entry = table->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            entry->next = buckets[entry->hash & (count - 1)];
            buckets[entry->hash & (count - 1)] = entry;
        }
    }
    free(table->buckets);
    table->buckets = buckets;
    table->bucket_count = count;
}

static void *table_unlink(struct table *table, struct table_entry **link)
{
    struct table_entry *entry = *link;
    void *value = entry->value;

    *link = entry->next;
    table->count--;
    free(entry);
    return value;
}

void *table_get(const struct table *table, const void *key, size_t length)
{
    const struct table_entry *entry =
        table->count ? *table_find(table, hash_bytes(key, length), key, length) : NULL;

    return entry ? entry->value : NULL;
}

void *table_put(struct table *table, const void *key, size_t length, void *value)
{
    if (table->count >= table->bucket_count)
        table_grow(table);

    uint64_t hash = hash_bytes(key, length);
    struct table_entry **link = table_find(table, hash, key, length);

    if (!*link) {
        *link = memory_new(1, sizeof(**link) + length);
        (*link)->hash = hash;
        (*link)->length = length;
        if (length)
            memcpy((*link)->key, key, length);
        table->count++;
    }

    void *old = (*link)->value;

    (*link)->value = value;
    return old;
}

void *table_remove(struct table *table, const void *key, size_t length)
{
    if (!table->count)
        return NULL;

    struct table_entry **link = table_find(table, hash_bytes(key, length), key, length);

    return *link ? table_unlink(table, link) : NULL;
}

void table_filter(struct table *table, bool (*keep)(void *value, void *context), void *context)
{
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (struct table_entry **link = &table->buckets[i]; *link;) {
            if (keep((*link)->value, context))
                link = &(*link)->next;
            else
                table_unlink(table, link);
        }
    }
}
