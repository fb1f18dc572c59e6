/* Parses a server's reply to a call that creates or destroys a sandbox. */
#pragma once

#include "mcp/reply.h"
#include "policy/sandbox.h"

struct sandbox_reply {
    bool failed;        /* an error, no final result, or a result with `success: false` */
    char *id;           /* NULL if there is none */
    bool numeric;       /* the id was a JSON number */
    struct buffer text; /* its text blocks, and then its structured content or its error */
};

/* `reply` must have been through reply_read_result(). `create` says where the id is, and may be NULL. */
void sandbox_reply_read(const struct reply *reply, const struct sandbox_step *create,
                        struct sandbox_reply *parsed);
/* Whether a reply to a destroy shows that the sandbox no longer exists. */
bool sandbox_reply_shows_gone(const struct sandbox_reply *parsed, const struct regex *gone_if);
/* Shortens the text and returns it, to tell a person why a destroy failed. */
const char *sandbox_reply_excerpt(struct sandbox_reply *parsed);
void sandbox_reply_release(struct sandbox_reply *parsed);
