/* What a server's reply to a create or a destroy says. Pure. */
#pragma once

#include "mcp/reply.h"
#include "policy/sandbox.h"

struct sandbox_reply {
    bool failed;        /* an error, no final result, or a result with `success: false` */
    char *id;           /* NULL if there is none */
    bool numeric;       /* the id was a JSON number */
    struct buffer text; /* its text blocks, and then its structured content or its error */
};

/* `reply` has had reply_read_result(). `create` says where the id is, and may be NULL. */
void sandbox_reply_read(const struct reply *reply, const struct sandbox_step *create,
                        struct sandbox_reply *report);
/* Whether a reply to a destroy shows that the sandbox no longer exists. */
bool sandbox_reply_shows_gone(const struct sandbox_reply *report, const struct regex *gone_if);
/* Cuts its text short, for a person to read why a destroy failed. */
const char *sandbox_reply_excerpt(struct sandbox_reply *report);
void sandbox_reply_release(struct sandbox_reply *report);
