#include "mcp/message.h"

#include <string.h>

#include "mcp/id.h"

bool message_is_length_header(const char *line, size_t length)
{
    static const char name[] = "Content-Length:";

    return length >= strlen(name) && strncasecmp(line, name, strlen(name)) == 0;
}

int message_scan(const char *line, size_t length, struct json *value, size_t *count, struct error *error)
{
    struct json_fault fault;
    struct json item = {0};

    if (length && line[length - 1] == '\n')
        length -= length > 1 && line[length - 2] == '\r' ? 2 : 1;
    if (json_scan(line, length, JSON_REFUSE_CR | JSON_REFUSE_REPEATS, value, &fault) < 0) {
        bool is_json = json_scan(line, length, 0, &item, &(struct json_fault){0}) == 0;

        return error_set(error, is_json ? RPC_INVALID_REQUEST : RPC_PARSE_ERROR, "%s, at byte %zu",
                         fault.cause, fault.offset);
    }
    if (json_type(*value) != JSON_ARRAY) {
        *count = 1;
        return 0;
    }

    size_t items = 0;

    while (items <= MESSAGE_MAX_BATCH && json_next_item(*value, &item))
        items++;
    if (!items || items > MESSAGE_MAX_BATCH)
        return error_set(error, RPC_INVALID_REQUEST, "a batch must hold 1 to %d messages", MESSAGE_MAX_BATCH);
    *count = items;
    return 0;
}

static int read_member(struct json object, const char *name, struct json *value, struct error *error)
{
    if (json_member(object, name, value) < 0)
        return error_set(error, RPC_INVALID_REQUEST,
                         "a key is not \"%s\", but some servers would read it so; spell it exactly", name);
    return 0;
}

/* Whether every server reads the string alike. Some cut a string at a NUL, and some replace a lone
 * surrogate. */
static bool is_plain_string(struct json value)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    return json_string(value, &text) == 0 && strlen(buffer_text(&text)) == text.length;
}

static int read_call(struct json params, struct message *message, struct error *error)
{
    if (read_member(params, "name", &message->tool, error) < 0 ||
        read_member(params, "arguments", &message->arguments, error) < 0)
        return RPC_INVALID_REQUEST;
    if (message->tool.length > MESSAGE_MAX_TOOL + strlen("\"\"") || !is_plain_string(message->tool))
        return error_set(error, RPC_INVALID_PARAMS,
                         "params.name must be a string of at most %d bytes, with no NUL or lone surrogate",
                         MESSAGE_MAX_TOOL);
    if (json_type(message->arguments) == JSON_NULL)
        message->arguments = (struct json){0};
    if (message->arguments.length && json_type(message->arguments) != JSON_OBJECT)
        return error_set(error, RPC_INVALID_PARAMS, "params.arguments must be an object");
    message->kind = MESSAGE_CALL;
    /* One pass finds both, because each pass must skip the arguments. */
    for (struct json key = {0}, value = {0}; json_next_member(params, &key, &value);) {
        if (json_string_is(key, "_meta")) {
            (void)json_member(value, "progressToken", &message->progress_token);
            (void)json_member(value, "traceparent", &message->traceparent);
        } else if (json_string_is(key, "task") && json_type(value) == JSON_OBJECT) {
            message->topic = TOPIC_TASK_START;
        }
    }
    return 0;
}

static int read_reply(struct json value, struct message *message, struct error *error)
{
    struct json result;
    struct json failure;

    if (read_member(value, "result", &result, error) < 0 || read_member(value, "error", &failure, error) < 0)
        return RPC_INVALID_REQUEST;
    if (!result.length && !failure.length)
        return error_set(error, RPC_INVALID_REQUEST, "it has no method, result or error");
    *message = (struct message){.kind = MESSAGE_REPLY};
    return 0;
}

static void read_topic(struct json method, struct json params, struct message *message)
{
    static const char *const methods[] = {
        [TOPIC_TOOL_LIST] = "tools/list",
        [TOPIC_TASK_GET] = "tasks/get",
        [TOPIC_TASK_RESULT] = "tasks/result",
        [TOPIC_TASK_CANCEL] = "tasks/cancel",
        [TOPIC_SUBSCRIPTION] = "subscriptions/listen",
    };
    struct json task;

    for (size_t i = 0; i < ARRAY_SIZE(methods); i++) {
        if (methods[i] && json_string_is(method, methods[i]))
            message->topic = (enum topic)i;
    }
    if (message->topic && json_member(params, "taskId", &task) == 0 && id_is_valid(task))
        message->task = task;
}

int message_read(struct json value, struct message *message, struct error *error)
{
    struct json method;
    struct json params;

    *message = (struct message){.kind = MESSAGE_OTHER};
    if (json_type(value) != JSON_OBJECT)
        return error_set(error, RPC_INVALID_REQUEST, "a message must be an object");
    if (read_member(value, "method", &method, error) < 0 ||
        read_member(value, "id", &message->id, error) < 0 || read_member(value, "params", &params, error) < 0)
        return RPC_INVALID_REQUEST;
    if (!method.length)
        return read_reply(value, message, error);
    if (!is_plain_string(method))
        return error_set(error, RPC_INVALID_REQUEST, "method must be a string with no NUL or lone surrogate");
    if (message->id.length && !id_is_valid(message->id))
        return error_set(error, RPC_INVALID_REQUEST, "id must be a string or a number of at most %d bytes",
                         ID_MAX_LENGTH);
    if (json_string_is(method, "tools/call"))
        return read_call(params, message, error);
    if (json_string_is(method, "notifications/cancelled")) {
        message->kind = MESSAGE_CANCELLATION;
        return read_member(params, "requestId", &message->cancelled, error);
    }
    read_topic(method, params, message);
    return 0;
}
