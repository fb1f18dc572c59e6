/* A hash table from bytes to pointers. It copies its keys, and its hash is keyed at random, because
 * clients choose them. Zero is an empty table. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct table {
    struct table_entry **buckets;
    size_t bucket_count;
    size_t count;
};

/* Calls `free_value`, unless it is NULL, on each value. */
void table_release(struct table *table, void (*free_value)(void *));
void *table_get(const struct table *table, const void *key, size_t length);
/* Each returns the value that the key had, or NULL. */
void *table_put(struct table *table, const void *key, size_t length, void *value);
void *table_remove(struct table *table, const void *key, size_t length);
/* Visits every value, and removes those for which `keep` returns false. */
void table_filter(struct table *table, bool (*keep)(void *value, void *context), void *context);
