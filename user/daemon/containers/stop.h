/* What the daemon asks an engine about one container, and what follows from the answers. */
#pragma once

#include "daemon/containers/container.h"

/* Stops it for good. A failed attempt is repeated from the container's timer. */
void container_engine_stop(struct container *container);
/* Forgets it if the engine no longer has it. */
void container_engine_check(struct container *container);
/* Gives up its job as soon as nothing of that runs, which may free the container. */
void container_engine_forget(struct container *container);
/* Logs sandbox.destroy, once. A NULL `reason` stands for why its job ended. */
void container_engine_log_end(struct container *container, const char *reason);
