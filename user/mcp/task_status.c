#include "mcp/task_status.h"

#include <string.h>

#include "mcp/edit.h"
#include "mcp/json_lenient.h"
#include "mcp/own_reply.h"

static const double LONGEST_TTL = 1e15;

static enum task_state read_status(struct json value)
{
    static const char *const names[] = {[TASK_STATUS_COMPLETED] = "completed",
                                        [TASK_STATUS_FAILED] = "failed",
                                        [TASK_STATUS_CANCELLED] = "cancelled"};

    for (size_t i = TASK_STATUS_COMPLETED; i < ARRAY_SIZE(names); i++) {
        if (lenient_string_is(value, names[i]))
            return (enum task_state)i;
    }
    return TASK_STATUS_OPEN;
}

static int64_t read_ttl(struct json value)
{
    struct json_fault fault;
    double ttl;

    if (!value.length || json_scan(value.start, value.length, 0, &value, &fault) < 0 ||
        json_number(value, &ttl) < 0 || ttl <= 0 || ttl > LONGEST_TTL)
        return INT64_MAX;
    return (int64_t)ttl;
}

bool task_status_read(struct json object, struct task_status *task)
{
    static const char *const names[] = {"taskId", "status", "ttl", "ttlMs", "resultType", "result"};
    struct json values[ARRAY_SIZE(names)];

    if (!lenient_members(object, names, values, ARRAY_SIZE(names)) || !lenient_opens(values[0], '"'))
        return false;
    *task = (struct task_status){
        .object = object,
        .id = values[0],
        .status = read_status(values[1]),
        .ttl = read_ttl(values[3].length ? values[3] : values[2]),
        .modern = values[3].length || values[4].length,
        .outcome = {.text = values[5], .result = values[5]},
    };
    reply_read_result(&task->outcome);
    return true;
}

bool task_status_read_start(const struct reply *reply, struct task_status *task)
{
    if (!reply->starts_task)
        return false;
    return task_status_read(reply->result, task) ||
           task_status_read(lenient_member(reply->result, "task"), task);
}

bool task_status_read_notification(struct json message, struct task_status *task)
{
    static const char *const names[] = {"method", "params"};
    struct json values[ARRAY_SIZE(names)];

    return lenient_members(message, names, values, ARRAY_SIZE(names)) &&
           (lenient_string_is(values[0], "notifications/tasks/status") ||
            lenient_string_is(values[0], "notifications/tasks")) &&
           task_status_read(values[1], task);
}

void task_status_relate(struct buffer *reply, struct json task)
{
    CLEANUP(buffer_release) struct buffer meta = {0};
    CLEANUP(buffer_release) struct buffer related = {0};
    struct json result = lenient_member(edit_span(reply), "result");

    if (!task.length || lenient_member(result, "_meta").length)
        return;

    CLEANUP(buffer_release) struct buffer old = *reply;

    buffer_add_format(&meta, "{\"io.modelcontextprotocol/related-task\":{\"taskId\":%.*s}}", (int)task.length,
                      task.start);
    edit_object(&related, result, &(struct edit_change){"_meta", edit_span(&meta)}, 1);
    *reply = (struct buffer){0};
    edit_object(reply, edit_span(&old), &(struct edit_change){"result", edit_span(&related)}, 1);
}

void task_status_add_noted(struct buffer *out, const struct task_status *task, const struct buffer *blocks,
                           bool may_add_member)
{
    CLEANUP(buffer_release) struct buffer result = {0};

    reply_add_noted(&result, &task->outcome, blocks, may_add_member);
    edit_object(out, task->object, &(struct edit_change){"result", edit_span(&result)}, 1);
}

/* The status is "completed" and not "failed". After "failed" clients fetch no result, and some show the agent
 * no message either. */
void task_status_add_stopped(struct buffer *out, const struct task_status *task, const char *reason,
                             const struct buffer *blocks)
{
    CLEANUP(buffer_release) struct buffer message = {0};
    CLEANUP(buffer_release) struct buffer result = {0};

    json_add_string(&message, reason, strlen(reason));
    if (reply_has_content(&task->outcome))
        reply_add_stopped(&result, &task->outcome, (struct json){0}, blocks);
    else if (task->modern)
        own_reply_add_failed_result(&result, blocks);

    struct edit_change changes[] = {
        {"status", EDIT_LITERAL("\"completed\"")},
        {"statusMessage", edit_span(&message)},
        {"result", edit_span(&result)},
        {"error", {0}},
        {"inputRequests", {0}},
    };

    edit_object(out, task->object, changes, ARRAY_SIZE(changes));
}
