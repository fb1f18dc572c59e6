/* Memos: what a daemon leaves for the next one. They are in a pinned map, and so last exactly as long as the
 * budgets that they describe. */
#pragma once

#include <cjson/cJSON.h>

#include "probe/probe.h"

/* `map` is the descriptor of a probe's memos. `call` is 0 for the session itself. Takes over `memo`. */
int memo_write(int map, const char *session, int64_t call, cJSON *memo);
void memo_erase(int map, const char *session, int64_t call);
/* Every memo, as an array in no order. */
cJSON *memo_read_all(int map);
