#include "sandbox/destroy_call.h"

#include <assert.h>
#include <string.h>

#include "mcp/envelope.h"
#include "sandbox/parse_reply.h"

char *destroy_call_params(const struct sandbox_kind *kind, const char *id, bool numeric)
{
    struct buffer params = {0};

    assert(kind->destroy.tool);
    buffer_add_text(&params, "\"name\":");
    json_add_string(&params, kind->destroy.tool, strlen(kind->destroy.tool));
    buffer_add_text(&params, ",\"arguments\":");
    sandbox_add_arguments(kind, id, numeric, &params);
    return buffer_take(&params);
}

void destroy_call_add_request(struct buffer *out, struct json id, const char *meta, const char *params)
{
    CLEANUP(freep) char *object = memory_format("{%s%s}", meta ?: "", params);

    envelope_add_request(out, id, "tools/call", object);
    buffer_add_text(out, "\n");
}

char *destroy_call_failure(const struct reply *reply, const struct regex *gone_if)
{
    CLEANUP(sandbox_reply_release) struct sandbox_reply parsed;
    struct reply with_result = *reply;

    reply_read_result(&with_result);
    sandbox_reply_read(&with_result, NULL, &parsed);
    return sandbox_reply_shows_gone(&parsed, gone_if) ? NULL : memory_copy(sandbox_reply_excerpt(&parsed));
}
