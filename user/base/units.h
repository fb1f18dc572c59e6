/* Counts, sizes and durations as people write them. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

#define UNITS_MAX_COUNT ((uint64_t)INT32_MAX)
#define UNITS_MAX_SIZE (UINT64_C(512) << 40)
#define UNITS_MAX_CORES (UINT64_C(65536) * 1000)
#define UNITS_MAX_DURATION_MS (UINT64_C(3650) * 24 * 60 * 60 * 1000)

/* Each returns 0, -EINVAL for text of another form, or -ERANGE past its maximum. */
int units_parse_count(const char *text, uint64_t *count);
/* "1048576", "512MiB", "512Mi", "512m" and "1.5 GiB" are binary; "512MB" is decimal. */
int units_parse_size(const char *text, uint64_t *bytes);
/* "0.5" or "2". The least value above zero is 0.01, because the kernel cannot throttle more finely. */
int units_parse_cores(const char *text, uint64_t *thousandths);
/* "90" (seconds), "250ms", "5m", "1h30m", "2 days". */
int units_parse_duration(const char *text, uint64_t *milliseconds);

/* Each is exact: its text parses back to the same value. */
void units_format_count(uint64_t count, struct buffer *out);
void units_format_size(uint64_t bytes, struct buffer *out);
void units_format_cores(uint64_t thousandths, struct buffer *out);
void units_format_duration(uint64_t milliseconds, struct buffer *out);
