/* The values of `disk_writes` and `disk_free`. Like every resource, each is one number. Its lower bits hold a
 * size in bytes, and its upper bits hold the window of `disk_writes` or the percentage of `disk_free`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

#define DISK_SIZE_BITS 50

/* These functions do not take RESOURCE_UNLIMITED. */
static inline uint64_t disk_value_bytes(uint64_t value)
{
    return value & ((UINT64_C(1) << DISK_SIZE_BITS) - 1);
}

/* Reads "64MiB" or "50GiB/hour". Returns 0, -EINVAL or -ERANGE. */
int disk_writes_parse(const char *text, uint64_t *value);
void disk_writes_format(uint64_t value, struct buffer *out);
/* 0 if the value has no window. */
uint32_t disk_writes_window_seconds(uint64_t value);

/* Reads "10GiB" or "5%". Returns 0, -EINVAL or -ERANGE. */
int disk_free_parse(const char *text, uint64_t *value);
void disk_free_format(uint64_t value, struct buffer *out);
bool disk_free_is_valid(uint64_t value);
/* A floor that is as high as both, on a file system of any size. It may have a size and a percentage. */
uint64_t disk_free_stricter(uint64_t one, uint64_t other);
/* The floor in bytes, on a file system of this size. */
uint64_t disk_free_floor(uint64_t value, uint64_t capacity);
