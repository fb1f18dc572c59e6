/* A request to a container engine, made with the rights of the process that first reached it. */
#pragma once

#include "daemon/core/daemon.h"

struct engine_request;

/* `status` is HTTP's, or a negative errno. The request is gone by then. */
typedef void engine_handler(void *context, int status);

/* `target` is a method and a path, and `body` is JSON or empty. `done` is never called from here. */
struct engine_request *engine_send(struct daemon *daemon, const struct engine_access *access,
                                   const char *target, const char *body, engine_handler *done, void *context);
/* Accepts NULL. */
void engine_cancel(struct engine_request *request);
