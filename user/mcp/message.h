/* Strict reading of what a client sends: whatever two parsers could read differently is refused. */
#pragma once

#include "base/error.h"
#include "base/json/json.h"

enum {
    MESSAGE_MAX_BATCH = 1024,
    MESSAGE_MAX_TOOL = 1024, /* bytes of a name, as written */
};

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
};

enum message_kind {
    MESSAGE_REPLY, /* to a request of the server's */
    MESSAGE_CALL,
    MESSAGE_CANCELLATION,
    MESSAGE_OTHER,
};

/* What a request is about, where that decides how its reply is read. */
enum topic {
    TOPIC_NONE,
    TOPIC_TOOL_LIST,
    TOPIC_TASK_START, /* a call whose client accepts only a task for its result */
    TOPIC_TASK_GET,
    TOPIC_TASK_RESULT,
    TOPIC_TASK_CANCEL,
    TOPIC_SUBSCRIPTION, /* it stays in flight for as long as the client listens */
};

struct message {
    enum topic topic;
    struct json task; /* the id of the task that it asks about, if any */
    enum message_kind kind;
    struct json id;             /* absent unless the message awaits a reply */
    struct json tool;           /* of a call: a string with no NUL and no lone surrogate */
    struct json arguments;      /* of a call: an object, or absent */
    struct json progress_token; /* of a call: any value, or absent */
    struct json traceparent;    /* of a call: any value, or absent */
    struct json cancelled;      /* of a cancellation: the id that it names, if any */
};

#define MESSAGE_FRAMING_CAUSE \
    "frames its messages with Content-Length headers, but MCP on stdio takes one JSON message a line"

/* Whether the line is the header by which the Language Server Protocol frames a message. */
bool message_is_length_header(const char *line, size_t length);

/* Both return 0, or the rpc_code of a refusal, with its cause in `error`. */

/* Checks one line, which may end in LF or CRLF. Gives one message, or a batch of `count` as an array. */
int message_scan(const char *line, size_t length, struct json *value, size_t *count, struct error *error);
int message_read(struct json value, struct message *message, struct error *error);
