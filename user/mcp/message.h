/* Strict reading of what a client sends: whatever two parsers could read differently is refused. */
#pragma once

#include "util/error.h"
#include "util/json.h"

enum {
    MESSAGE_MAX_BATCH = 1024,
    MESSAGE_MAX_TOOL = 1024, /* bytes of a name, as written */
};

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_INVALID_PARAMS = -32602,
};

enum message_kind {
    MESSAGE_REPLY, /* to a request of the server's */
    MESSAGE_CALL,
    MESSAGE_CANCELLATION,
    MESSAGE_OTHER,
};

struct message {
    enum message_kind kind;
    struct json id;        /* absent unless the message awaits a reply */
    struct json tool;      /* of a call: a string with no NUL and no lone surrogate */
    struct json arguments; /* of a call: an object, or absent */
    struct json cancelled; /* of a cancellation: the id that it names, if any */
};

/* Both return 0, or the rpc_code of a refusal, with its cause in `error`. */

/* Checks one line, which may end in LF or CRLF. Gives one message, or a batch of `count` as an array. */
int message_scan(const char *line, size_t length, struct json *value, size_t *count, struct error *error);
int message_read(struct json value, struct message *message, struct error *error);
