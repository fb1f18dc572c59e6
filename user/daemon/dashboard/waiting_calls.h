/* The calls that wait for room now, for the page and the metrics. */
#pragma once

#include <cjson/cJSON.h>

#include "daemon/core/session.h"

/* Appends a description of each paused call of the session, and of each that its gate holds. They are as in
 * the answer to `list`, with the `session` and its `name` added. */
void waiting_calls_add(const struct session *session, cJSON *descriptions);
