/* Restart records: what a daemon leaves for the next one. They are in a pinned map, so they last exactly as
 * long as the budgets that they describe. */
#pragma once

#include "probe/probe.h"

struct cJSON;

/* `map` is the descriptor of a probe's restart records. `call` is 0 for the session itself. Takes over
 * `record`. */
int restart_record_write(int map, const char *session, int64_t call, struct cJSON *record);
void restart_record_erase(int map, const char *session, int64_t call);
/* Every restart record, as an array in no order. */
struct cJSON *restart_record_read_all(int map);
