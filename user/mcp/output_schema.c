#include "mcp/output_schema.h"

#include <string.h>

#include "mcp/json_lenient.h"

enum {
    MAX_CLOSED = 1024,
    LONGEST_NAME = 256,
};

void output_schemas_release(struct output_schemas *schemas)
{
    table_release(&schemas->closed, NULL);
}

static bool accepts_anything(struct json schema)
{
    if (lenient_opens(schema, '{'))
        return !lenient_next(schema, &(struct json){0});
    return !schema.length || lenient_opens(schema, 't');
}

/* The gate does not evaluate schemas, so a schema counts as closed if it has any keyword that could affect a
 * new member. */
static bool is_open(struct json schema)
{
    static const char *const keywords[] = {"unevaluatedProperties",
                                           "patternProperties",
                                           "propertyNames",
                                           "maxProperties",
                                           "dependentSchemas",
                                           "dependencies",
                                           "$ref",
                                           "$dynamicRef",
                                           "allOf",
                                           "anyOf",
                                           "oneOf",
                                           "not",
                                           "if",
                                           "const",
                                           "enum"};
    struct json values[ARRAY_SIZE(keywords)];

    if (!lenient_members(schema, keywords, values, ARRAY_SIZE(keywords)))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(keywords); i++) {
        if (values[i].length)
            return false;
    }
    return accepts_anything(lenient_member(schema, "additionalProperties")) &&
           !lenient_member(lenient_member(schema, "properties"), REPLY_NOTES_MEMBER).length;
}

/* A tool stays closed when a later list opens it, since a client may keep the earlier one. */
void output_schemas_read_list(struct output_schemas *schemas, const struct reply *reply)
{
    struct json tools = lenient_member(reply->result, "tools");

    schemas->listed = true;
    for (struct json tool = {0}; lenient_opens(tools, '[') && lenient_next(tools, &tool);) {
        CLEANUP(buffer_release) struct buffer name = {0};

        if (is_open(lenient_member(tool, "outputSchema")))
            continue;
        if (lenient_text(lenient_member(tool, "name"), &name) < 0 || name.length > LONGEST_NAME ||
            schemas->closed.count == MAX_CLOSED)
            schemas->incomplete = true;
        else
            table_put(&schemas->closed, buffer_text(&name), name.length, schemas);
    }
}

void output_schemas_read_result(struct output_schemas *schemas, const struct reply *reply)
{
    schemas->result_seen |= reply->structured.length && !reply_failed(reply);
}

bool output_schemas_allow_notes(const struct output_schemas *schemas, const char *tool,
                                const struct reply *reply)
{
    /* No list has passed, but the client may still get the schema. Python's client fetches the list after its
     * first successful call. Since 2026-07-28, whose results have a `resultType`, a client may also have the
     * list in a cache. */
    if (!schemas->listed)
        return schemas->result_seen && !lenient_member(reply->result, "resultType").length;
    if (schemas->incomplete)
        return false;
    return tool ? !table_get(&schemas->closed, tool, strlen(tool)) : !schemas->closed.count;
}
