/* A call's `timeout`, which lasts until its last process is gone, and its `reply_timeout`. */
#pragma once

#include "daemon/call.h"

void timeouts_start(struct call *call);
/* For a session whose gate is back after a restart, and may be about to tell of replies that came meanwhile.
 */
void timeouts_resume(struct session *session);
