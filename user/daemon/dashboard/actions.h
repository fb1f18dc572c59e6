/* The routes that change something. Each goes through the same hook as the command that does the same. */
#pragma once

#include "daemon/dashboard/api_request.h"

/* As `forkfence approve` and `forkfence deny`. */
api_handler action_decide;
/* As `forkfence kill`, for a call or a session. */
api_handler action_stop;
/* As `forkfence kill`, for a container. */
api_handler action_stop_container;
/* As `forkfence kill`, for a sandbox. */
api_handler action_destroy;
/* As `forkfence sandboxes forget`. */
api_handler action_forget;
