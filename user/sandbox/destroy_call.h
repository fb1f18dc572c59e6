/* The tool call that destroys a sandbox, and what its reply means. A gate makes such calls, and so does the
 * daemon if the gate has been killed. Pure. */
#pragma once

#include "mcp/reply.h"
#include "policy/sandbox.h"

/* The members of the call's `params`. Two sandboxes with the same text need only one call. The caller frees
 * it. */
char *destroy_call_params(const struct sandbox_kind *kind, const char *id, bool numeric);

/* Appends the request as one line. `meta` is NULL, or a `_meta` member with a comma after it. */
void destroy_call_add_request(struct buffer *out, struct json id, const char *meta, const char *params);

/* Returns NULL if the reply shows that the sandbox is gone, and otherwise why it is not, which the caller
 * frees. `gone_if` may be NULL. */
char *destroy_call_failure(const struct reply *reply, const struct regex *gone_if);
