/* Putting a request to a daemon on a connection of its own, and waiting for the answer. */
#pragma once

#include "base/error.h"
#include "protocol/fields.h"
#include "protocol/messages.h"

/* The whole answer of one daemon. */
struct query_answer {
    struct control_message **listed; /* each has a document */
    size_t count;
    struct done_message done;
};

/* Appends a copy of each document of the answer to the array. */
void query_answer_add_documents(const struct query_answer *answer, cJSON *array);

/* Returns whether to go on to the next daemon. */
typedef bool query_callback(void *context, const struct query_answer *answer);

/* Puts `request` to one daemon, and again on the same connection for as long as `callback` says to go on.
 * -EREMOTE if the daemon refuses it. */
int query_repeat(const char *address, const struct control_message *request, query_callback *callback,
                 void *context, struct error *error);

/* The same once. The callback runs after the connection has closed, because it may block for long. Returns
 * what the callback does, or a negative errno. */
int query_once(const char *address, const struct control_message *request, query_callback *callback,
               void *context, struct error *error);
