/* Which tools' structured results may gain a member without failing the client's check against the tool's
 * `outputSchema`. */
#pragma once

#include "base/table.h"
#include "mcp/reply.h"

/* What a client can know of the schemas. Zero it first. */
struct output_schemas {
    struct table closed; /* by name, the listed tools whose schema may refuse another member */
    bool incomplete;     /* `closed` lacks some */
    bool listed;         /* a list of tools has passed */
    bool result_seen;    /* a structured result has passed that was no error */
};

void output_schemas_release(struct output_schemas *schemas);

/* Each takes a reply on its way to the client: to `tools/list`, or to a call and unedited. */
void output_schemas_read_list(struct output_schemas *schemas, const struct reply *reply);
void output_schemas_read_result(struct output_schemas *schemas, const struct reply *reply);

/* Whether the client will accept REPLY_NOTES_MEMBER in this result. `tool` is NULL if it is not known. */
bool output_schemas_allow_notes(const struct output_schemas *schemas, const char *tool,
                                const struct reply *reply);
