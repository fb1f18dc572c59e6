/* The sessions of `ps --json`, as a table. */
#pragma once

#include <cjson/cJSON.h>

void ps_table_print(const cJSON *sessions);
