/* Lets a gate forward a call's reply without asking the daemon, if no job or note is pending. */
#pragma once

#include "daemon/conn/connection.h"

/* Answers `ready`, and lends the probe's activity counters if that is safe. */
void fast_reply_answer_ready(struct connection *connection);
/* Allows that for the call of this verdict, unless the session has a job or a note. */
void fast_reply_mark(const struct client *client, struct verdict_message *verdict);
