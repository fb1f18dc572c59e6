/* Reads the kernel's files that have a key and a number on each line, such as smaps_rollup and
 * memory.stat. */
#pragma once

#include <stdint.h>

/* The number on the line whose first word is `key`, or 0. */
int64_t kv_file_number(const char *text, const char *key);
