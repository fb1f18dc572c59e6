/* The trace under which an agent runs a command: TRACEPARENT in the environment of its first process. */
#pragma once

#include "daemon/agent/command.h"

/* Call it when a job's first process execs, which is the only time that the daemon has its environment. */
void trace_read_environment(struct job *job);
/* A call that a hook has announced was logged before its command existed, so its trace gets a line of its
 * own. */
void trace_log_announced(const struct command *command, const struct call *call);
