/* A call whose reply started a task. It stays in flight until the server shows the task's end. */
#pragma once

#include "gate/rpc/request.h"
#include "mcp/task_status.h"

enum {
    TASKS_MAX = 256, /* open, and stopped ones whose reason is kept */
    TASK_LONGEST_LIFE_MS = 24 * 60 * 60 * 1000,
};

/* Takes over the request's call. On false, the call has ended and the request keeps it. It then has a text if
 * it had to be refused. */
bool task_start(struct request *request, const struct task_status *task_status);

/* Each does nothing for an id that is not a known task's. `waiter`, unless NULL, is made to wait for the fate
 * of one that has ended. */
void task_observe(struct gate *gate, const struct task_status *task_status, struct waiter *waiter);
void task_observe_result(struct gate *gate, struct json id, bool failed, struct waiter *waiter);
void task_cancel(struct gate *gate, struct json id);

bool task_is_stopped(const struct gate *gate, struct json id);
/* Why the task was stopped, or NULL. The agent then counts as told. */
const char *task_tell_stop(struct gate *gate, struct json id);
/* Appends the task status with a stop or with notes in it, or returns false if it can stay as it is. Only one
 * that the client `asked` for is sure to be read. */
bool task_add_status(struct buffer *out, struct gate *gate, const struct task_status *task_status,
                     bool asked);

void tasks_release(struct gate *gate);
