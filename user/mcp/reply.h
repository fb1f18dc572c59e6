/* A server's reply, read leniently, and the edits that the gate splices into it. */
#pragma once

#include "base/json/json.h"

/* The member of a structured result that carries the notes, as an array of texts. */
#define REPLY_NOTES_MEMBER "forkfence"

/* Spans as json_lenient.h gives them. */
struct reply {
    struct json text;
    struct json id;
    struct json error;
    struct json result;
    struct json content;    /* of the result */
    struct json is_error;   /* of the result */
    struct json structured; /* the result's structuredContent, unless that is null */
    bool complete;          /* the result is an object, and neither a task nor a request for input */
    bool starts_task;
};

/* Whether a line of the server's is JSON-RPC, and not a log. */
bool reply_is_rpc(struct json text);

/* False for anything but a reply. An error may have no id. */
bool reply_read(struct json text, struct reply *reply);
/* Fills in the members that describe a tool result. */
void reply_read_result(struct reply *reply);

bool reply_failed(const struct reply *reply);
/* Whether it is a tool result that text can be added to. */
bool reply_has_content(const struct reply *reply);

/* Appends a reply that has content, with `blocks` (see own_reply.h) added to that content. Some clients show
 * the model a structured result and nothing else. So with `may_add_member` the texts are added to the
 * structured result too. Without it, the structured result is removed and the reply is marked as an error,
 * because clients accept its absence only then. */
void reply_add_noted(struct buffer *out, const struct reply *reply, const struct buffer *blocks,
                     bool may_add_member);
/* Appends any reply as an `isError` result that ends with `blocks` and has no structured part. If the reply
 * cannot be edited into that form, a new one is written under `id`. */
void reply_add_stopped(struct buffer *out, const struct reply *reply, struct json id,
                       const struct buffer *blocks);
