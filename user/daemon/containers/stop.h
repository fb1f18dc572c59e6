/* What the daemon asks an engine about one container, and what follows from the answers. */
#pragma once

#include "daemon/containers/container.h"

/* Stops it for good. A failed attempt is repeated from the container's timer. */
void container_engine_stop(struct container *container);
/* Forgets it if the engine no longer has it. */
void container_engine_check(struct container *container);
/* Lets its job be freed as soon as nothing runs in it. That may free the container too. */
void container_engine_forget(struct container *container);
/* Logs sandbox.destroy, once. With a NULL `reason`, it gives the reason for which its job ended. */
void container_engine_log_end(struct container *container, const char *reason);
