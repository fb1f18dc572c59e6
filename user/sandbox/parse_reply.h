/* What a server's reply to a create or a destroy says. Pure. */
#pragma once

#include "mcp/reply.h"
#include "policy/sandbox.h"

struct report {
    bool failed;        /* an error, no final result, or a result with `success: false` */
    char *id;           /* NULL if there is none */
    bool numeric;       /* the id was a JSON number */
    struct buffer text; /* its text blocks, and then its structured content or its error */
};

/* `reply` has had reply_read_result(). `create` says where the id is, and may be NULL. */
void report_read(const struct reply *reply, const struct sandbox_step *create, struct report *report);
/* Whether a reply to a destroy shows that the sandbox no longer exists. */
bool report_shows_gone(const struct report *report, const struct regex *gone_if);
/* Cuts its text short, for a person to read why a destroy failed. */
const char *report_excerpt(struct report *report);
void report_release(struct report *report);
