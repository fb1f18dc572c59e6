#include "mcp/task_status.h"

#include <string.h>

#include "mcp/edit.h"
#include "mcp/json_lenient.h"
#include "mcp/own_reply.h"

static const double LONGEST_TTL = 1e15;

static enum snapshot_status read_status(struct json value)
{
    static const char *const names[] = {
        [SNAPSHOT_COMPLETED] = "completed", [SNAPSHOT_FAILED] = "failed", [SNAPSHOT_CANCELLED] = "cancelled"};

    for (size_t i = SNAPSHOT_COMPLETED; i < ARRAY_SIZE(names); i++) {
        if (skim_string_is(value, names[i]))
            return (enum snapshot_status)i;
    }
    return SNAPSHOT_OPEN;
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

bool snapshot_read(struct json object, struct snapshot *snapshot)
{
    static const char *const names[] = {"taskId", "status", "ttl", "ttlMs", "resultType", "result"};
    struct json values[ARRAY_SIZE(names)];

    if (!skim_members(object, names, values, ARRAY_SIZE(names)) || !skim_opens(values[0], '"'))
        return false;
    *snapshot = (struct snapshot){
        .object = object,
        .id = values[0],
        .status = read_status(values[1]),
        .ttl = read_ttl(values[3].length ? values[3] : values[2]),
        .modern = values[3].length || values[4].length,
        .outcome = {.text = values[5], .result = values[5]},
    };
    reply_read_result(&snapshot->outcome);
    return true;
}

bool snapshot_read_start(const struct reply *reply, struct snapshot *snapshot)
{
    if (!reply->starts_task)
        return false;
    return snapshot_read(reply->result, snapshot) ||
           snapshot_read(skim_member(reply->result, "task"), snapshot);
}

bool snapshot_read_notification(struct json message, struct snapshot *snapshot)
{
    static const char *const names[] = {"method", "params"};
    struct json values[ARRAY_SIZE(names)];

    return skim_members(message, names, values, ARRAY_SIZE(names)) &&
           (skim_string_is(values[0], "notifications/tasks/status") ||
            skim_string_is(values[0], "notifications/tasks")) &&
           snapshot_read(values[1], snapshot);
}

void snapshot_relate(struct buffer *reply, struct json task)
{
    CLEANUP(buffer_release) struct buffer meta = {0};
    CLEANUP(buffer_release) struct buffer related = {0};
    struct json result = skim_member(edit_span(reply), "result");

    if (!task.length || skim_member(result, "_meta").length)
        return;

    CLEANUP(buffer_release) struct buffer old = *reply;

    buffer_add_format(&meta, "{\"io.modelcontextprotocol/related-task\":{\"taskId\":%.*s}}", (int)task.length,
                      task.start);
    edit_object(&related, result, &(struct change){"_meta", edit_span(&meta)}, 1);
    *reply = (struct buffer){0};
    edit_object(reply, edit_span(&old), &(struct change){"result", edit_span(&related)}, 1);
}

void snapshot_add_noted(struct buffer *out, const struct snapshot *snapshot, const struct buffer *blocks,
                        bool may_add_member)
{
    CLEANUP(buffer_release) struct buffer result = {0};

    reply_add_noted(&result, &snapshot->outcome, blocks, may_add_member);
    edit_object(out, snapshot->object, &(struct change){"result", edit_span(&result)}, 1);
}

/* Not "failed": clients then fetch no result, and some show the agent no message either. */
void snapshot_add_stopped(struct buffer *out, const struct snapshot *snapshot, const char *reason,
                          const struct buffer *blocks)
{
    CLEANUP(buffer_release) struct buffer message = {0};
    CLEANUP(buffer_release) struct buffer result = {0};

    json_add_string(&message, reason, strlen(reason));
    if (reply_has_content(&snapshot->outcome))
        reply_add_stopped(&result, &snapshot->outcome, (struct json){0}, blocks);
    else if (snapshot->modern)
        answer_add_failed_result(&result, blocks);

    struct change changes[] = {
        {"status", EDIT_LITERAL("\"completed\"")},
        {"statusMessage", edit_span(&message)},
        {"result", edit_span(&result)},
        {"error", {0}},
        {"inputRequests", {0}},
    };

    edit_object(out, snapshot->object, changes, ARRAY_SIZE(changes));
}
