/* Options that take a time, such as --since. */
#pragma once

#include <stdint.h>

/* Reads a duration before now or an RFC 3339 time, as milliseconds since 1970. A `text` of NULL leaves `time`
 * as it is. Returns 0, or the exit status after saying what is wrong. */
int time_flag_parse(const char *command, const char *flag, const char *text, int64_t *time);
