#include "mcp/tool_list.h"

#include "mcp/edit.h"
#include "mcp/json_lenient.h"

static bool is_hidden(struct json tool, const void *context)
{
    const struct tool_filter *filter = context;
    CLEANUP(buffer_release) struct buffer name = {0};

    (void)lenient_text(lenient_member(tool, "name"), &name);
    return filter->hides(buffer_text(&name), filter->context);
}

bool tool_list_add_filtered(struct buffer *out, const struct reply *reply, const struct tool_filter *filter)
{
    static const char *const names[] = {"tools", "resultType", "cacheScope"};
    CLEANUP(buffer_release) struct buffer tools = {0};
    CLEANUP(buffer_release) struct buffer result = {0};
    struct json values[ARRAY_SIZE(names)];

    if (!lenient_members(reply->result, names, values, ARRAY_SIZE(names)) || !lenient_opens(values[0], '['))
        return false;

    /* All pages of one list must have the same `cacheScope`, so a page that loses no tool is marked private
     * too. */
    bool modern = values[1].length || values[2].length;

    if (!edit_array(&tools, values[0], is_hidden, filter) && !modern)
        return false;

    struct edit_change changes[] = {{"tools", edit_span(&tools)},
                                    {"cacheScope", EDIT_LITERAL("\"private\"")}};

    edit_object(&result, reply->result, changes, modern ? 2 : 1);
    edit_object(out, reply->text, &(struct edit_change){"result", edit_span(&result)}, 1);
    return true;
}
