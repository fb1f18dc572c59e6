/* A server's reply, read leniently, and the edits that the gate splices into it. */
#pragma once

#include "util/json.h"

/* Spans as skim.h gives them. */
struct reply {
    struct json text;
    struct json id;
    struct json error;
    struct json result;
    struct json content;  /* of the result */
    struct json is_error; /* of the result */
    bool complete;        /* the result is an object, and neither a task nor a request for input */
    bool starts_task;
};

/* Whether a line of the server's is JSON-RPC, and not a log. */
bool reply_is_rpc(struct json text);

/* False for anything but a reply. An error may have no id. */
bool reply_read(struct json text, struct reply *reply);
/* Fills in the members that describe a tool result. */
void reply_read_result(struct reply *reply);

bool reply_failed(const struct reply *reply);
bool reply_has_content(const struct reply *reply);

/* Each appends the reply with `blocks` (see answer.h) after its content. The first needs a reply that has
 * content. The second also makes it an `isError` result, under `id` if it has to be written anew. */
void reply_add_noted(struct buffer *out, const struct reply *reply, const struct buffer *blocks);
void reply_add_stopped(struct buffer *out, const struct reply *reply, struct json id,
                       const struct buffer *blocks);
