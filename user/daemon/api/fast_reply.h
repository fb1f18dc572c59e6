/* What a gate needs to end a call that has started nothing without asking for its fate. */
#pragma once

#include "daemon/conn/connection.h"

/* Answers `ready`, and lends the probe's activity counters if that is safe. */
void fast_reply_answer_ready(struct connection *connection);
/* Marks a verdict, unless the session has something that a fate might tell. */
void fast_reply_mark(const struct session *session, cJSON *verdict);
