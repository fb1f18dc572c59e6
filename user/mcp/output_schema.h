/* Tracks which tools' structured results can gain a member for forkfence's notes, and still pass the client's
 * check against the tool's `outputSchema`. A schema that may refuse another member is called closed. */
#pragma once

#include "base/table.h"
#include "mcp/reply.h"

/* What a client can know of the schemas. Zero it first. */
struct output_schemas {
    struct table closed; /* by name, the listed tools whose schema may refuse another member */
    bool incomplete;     /* some closed tools could not be recorded */
    bool listed;         /* the client has been sent a list of tools */
    bool result_seen;    /* the client has been sent a structured result that was not an error */
};

void output_schemas_release(struct output_schemas *schemas);

/* Each takes a reply on its way to the client: the first one to `tools/list`, and the second the unedited
 * reply to a call. */
void output_schemas_read_list(struct output_schemas *schemas, const struct reply *reply);
void output_schemas_read_result(struct output_schemas *schemas, const struct reply *reply);

/* Whether the client will accept REPLY_NOTES_MEMBER in this result. `tool` is NULL if it is not known. */
bool output_schemas_allow_notes(const struct output_schemas *schemas, const char *tool,
                                const struct reply *reply);
