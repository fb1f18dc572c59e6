/* A task's status, as a server gives it in the reply that starts the task, in a reply to `tasks/get`, or in a
 * notification. "Modern" means the tasks extension of 2026-07-28, in which a status also holds the task's
 * result. */
#pragma once

#include <stdint.h>

#include "mcp/reply.h"

enum task_state {
    TASK_STATUS_OPEN, /* working, waiting for input, or a status that is not known */
    TASK_STATUS_COMPLETED,
    TASK_STATUS_FAILED,
    TASK_STATUS_CANCELLED,
};

struct task_status {
    struct json object;
    struct json id;
    enum task_state status;
    int64_t ttl; /* milliseconds from the task's start; INT64_MAX if there is no limit */
    bool modern;
    struct reply outcome; /* its `text` is the tool result in the status, if there is one */
};

/* Each returns false if there is no task status. */
bool task_status_read(struct json object, struct task_status *task);
bool task_status_read_start(const struct reply *reply, struct task_status *task);
bool task_status_read_notification(struct json message, struct task_status *task);

/* Each appends the task status with `blocks` (see own_reply.h) in its result. The first needs a result that
 * has content. The second shows the task as completed, with an `isError` result and `reason` as its message.
 */
void task_status_add_noted(struct buffer *out, const struct task_status *task, const struct buffer *blocks,
                           bool may_add_member);
void task_status_add_stopped(struct buffer *out, const struct task_status *task, const char *reason,
                             const struct buffer *blocks);

/* Adds the `_meta` by which a reply to `tasks/result` must name its task. Does nothing if `task` is
 * absent. */
void task_status_relate(struct buffer *reply, struct json task);
