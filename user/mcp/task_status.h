/* What a server says of a task: in the reply that starts it, in a reply to `tasks/get`, or in a notification.
 * "Modern" is the tasks extension of 2026-07-28, whose task statuses hold the task's result. */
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
    struct reply outcome; /* its `text` is the tool result that the task status holds, if any */
};

/* Each returns false if there is no task status. */
bool task_status_read(struct json object, struct task_status *task_status);
bool task_status_read_start(const struct reply *reply, struct task_status *task_status);
bool task_status_read_notification(struct json message, struct task_status *task_status);

/* Each appends the task status with `blocks` (see own_reply.h) in its result. The first needs a result that
 * has content. The second shows the task as completed, with an `isError` result and `reason` as its message.
 */
void task_status_add_noted(struct buffer *out, const struct task_status *task_status,
                           const struct buffer *blocks, bool may_add_member);
void task_status_add_stopped(struct buffer *out, const struct task_status *task_status, const char *reason,
                             const struct buffer *blocks);

/* Makes a reply to `tasks/result` name its task, as it must. Does nothing for an absent `task`. */
void task_status_relate(struct buffer *reply, struct json task);
