/* Every grant reaches the upstream with the same credentials, so it cannot keep their tasks and streams
 * apart. Each function accepts NULL, which keeps nothing apart. */
#pragma once

#include "transport/proxy/proxy.h"

struct task_owners;

struct task_owners *task_owners_new(void);
void task_owners_free(struct task_owners *task_owners);

/* Notes the tasks that a message for this grant starts. */
void task_owners_hear(struct task_owners *task_owners, const struct grant *grant, struct json message);
/* NULL, or why the request could reach what is another grant's. */
const char *task_owners_check(struct task_owners *task_owners, const struct http_request *request);
