/* Remembers which grant started each task. Every grant reaches the upstream with the same credentials, so an
 * upstream without sessions cannot keep their tasks and streams apart. Each function accepts NULL for
 * `owners`, and then does nothing. */
#pragma once

#include "transport/proxy/proxy.h"

struct task_owners;

struct task_owners *task_owners_new(void);
void task_owners_free(struct task_owners *owners);

/* Notes the tasks that a message for this grant starts. */
void task_owners_observe(struct task_owners *owners, const struct grant *grant, struct json message);
/* Returns why the request could reach a task or a stream of another grant, or NULL. */
const char *task_owners_check(struct task_owners *owners, const struct http_request *request);
