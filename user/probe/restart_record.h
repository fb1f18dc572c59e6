/* Memos: what a daemon leaves for the next one. They are in a pinned map, and so last exactly as long as the
 * budgets that they describe. */
#pragma once

#include <cjson/cJSON.h>

#include "probe/probe.h"

/* `map` is the descriptor of a probe's restart records. `call` is 0 for the session itself. Takes over
 * `restart record`. */
int restart_record_write(int map, const char *session, int64_t call, cJSON *record);
void restart_record_erase(int map, const char *session, int64_t call);
/* Every restart record, as an array in no order. */
cJSON *restart_record_read_all(int map);
