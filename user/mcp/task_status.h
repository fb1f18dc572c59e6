/* What a server says of a task: in the reply that starts it, in a reply to `tasks/get`, or in a notification.
 * "Modern" is the tasks extension of 2026-07-28, whose snapshots hold the task's result. */
#pragma once

#include <stdint.h>

#include "mcp/reply.h"

enum snapshot_status {
    SNAPSHOT_OPEN, /* working, waiting for input, or a status that is not known */
    SNAPSHOT_COMPLETED,
    SNAPSHOT_FAILED,
    SNAPSHOT_CANCELLED,
};

struct snapshot {
    struct json object;
    struct json id;
    enum snapshot_status status;
    int64_t ttl; /* milliseconds from the task's start; INT64_MAX if there is no limit */
    bool modern;
    struct reply outcome; /* its `text` is the tool result that the snapshot holds, if any */
};

/* Each returns false if there is no snapshot. */
bool snapshot_read(struct json object, struct snapshot *snapshot);
bool snapshot_read_start(const struct reply *reply, struct snapshot *snapshot);
bool snapshot_read_notification(struct json message, struct snapshot *snapshot);

/* Each appends the snapshot with `blocks` (see answer.h) in its result. The first needs a result that has
 * content. The second shows the task as completed, with an `isError` result and `reason` as its message. */
void snapshot_add_noted(struct buffer *out, const struct snapshot *snapshot, const struct buffer *blocks,
                        bool may_add_member);
void snapshot_add_stopped(struct buffer *out, const struct snapshot *snapshot, const char *reason,
                          const struct buffer *blocks);

/* Makes a reply to `tasks/result` name its task, as it must. Does nothing for an absent `task`. */
void snapshot_relate(struct buffer *reply, struct json task);
