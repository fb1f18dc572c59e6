#include "transport/upstream/mcp_headers.h"

#include <ctype.h>
#include <string.h>

#include "base/base64.h"
#include "mcp/json_lenient.h"

#define ANNOTATION "x-mcp-header"
#define BASE64_START "=?base64?"

enum {
    MAX_SCHEMA_BYTES = 8 << 20, /* of all schemas */
    MAX_VALUE_BYTES = 16 << 10,
    MAX_DEPTH = 16,
};

/* The member of `params` that Mcp-Name repeats, by method. */
static const struct {
    const char *method;
    const char *member;
} name_members[] = {
    {"tools/call", "name"},  {"prompts/get", "name"},    {"resources/read", "uri"},
    {"tasks/get", "taskId"}, {"tasks/update", "taskId"}, {"tasks/cancel", "taskId"},
};

void mcp_headers_release(struct mcp_headers *known)
{
    table_release(&known->schemas, free);
}

void mcp_headers_learn(struct mcp_headers *known, struct json result)
{
    struct json tools = lenient_member(result, "tools");

    for (struct json tool = {0}; lenient_opens(tools, '[') && lenient_next(tools, &tool);) {
        CLEANUP(buffer_release) struct buffer name = {0};
        struct json schema = lenient_member(tool, "inputSchema");

        if (lenient_text(lenient_member(tool, "name"), &name) < 0 || !name.length)
            continue;

        CLEANUP(freep) char *old = table_remove(&known->schemas, name.data, name.length);

        known->size -= old ? strlen(old) + name.length : 0;
        if (!schema.length || known->size + schema.length + name.length > MAX_SCHEMA_BYTES ||
            !memmem(schema.start, schema.length, ANNOTATION, strlen(ANNOTATION)))
            continue;

        char *copy = memory_copy_n(schema.start, schema.length);

        known->size += strlen(copy) + name.length;
        table_put(&known->schemas, name.data, name.length, copy);
    }
}

static bool is_plain(const struct buffer *text)
{
    if (!text->length || text->data[0] == ' ' || text->data[text->length - 1] == ' ' ||
        strncmp(text->data, BASE64_START, strlen(BASE64_START)) == 0)
        return false;
    for (size_t i = 0; i < text->length; i++) {
        if (!isprint((unsigned char)text->data[i]))
            return false;
    }
    return true;
}

static void add_value(struct evkeyvalq *headers, const char *name, struct json value)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    if (!value.length || value.length > MAX_VALUE_BYTES || strchr("{[n", *value.start))
        return;
    if (!lenient_opens(value, '"'))
        buffer_add(&text, value.start, value.length);
    else if (lenient_text(value, &text) < 0)
        return;
    if (is_plain(&text)) {
        evhttp_add_header(headers, name, text.data);
        return;
    }

    CLEANUP(buffer_release) struct buffer wrapped = {0};

    buffer_add_text(&wrapped, BASE64_START);
    base64_encode(&wrapped, text.data, text.length);
    buffer_add_text(&wrapped, "?=");
    evhttp_add_header(headers, name, wrapped.data);
}

static void add_parameters(struct json schema, struct json value, int depth, struct evkeyvalq *headers)
{
    CLEANUP(buffer_release) struct buffer name = {0};
    struct json properties = lenient_member(schema, "properties");

    buffer_add_text(&name, "Mcp-Param-");
    if (lenient_text(lenient_member(schema, ANNOTATION), &name) == 0 &&
        header_name_length(name.data) == name.length)
        add_value(headers, name.data, value);
    if (depth == MAX_DEPTH || !lenient_opens(properties, '{') || !lenient_opens(value, '{'))
        return;
    for (struct json part = {0}; lenient_next(properties, &part);) {
        CLEANUP(buffer_release) struct buffer key = {0};

        if (lenient_text(part, &key) < 0 || !lenient_next(properties, &part))
            return;
        if (memmem(part.start, part.length, ANNOTATION, strlen(ANNOTATION)))
            add_parameters(part, lenient_member(value, buffer_text(&key)), depth + 1, headers);
    }
}

static struct json version_of(struct json params)
{
    return lenient_member(lenient_member(params, "_meta"), "io.modelcontextprotocol/protocolVersion");
}

bool mcp_headers_is_modern(struct json message)
{
    return lenient_opens(version_of(lenient_member(message, "params")), '"');
}

void mcp_headers_add(const struct mcp_headers *known, struct json message, struct evkeyvalq *headers)
{
    CLEANUP(buffer_release) struct buffer tool = {0};
    struct json params = lenient_member(message, "params");
    struct json version = version_of(params);

    if (!lenient_opens(version, '"'))
        return;

    struct json method = lenient_member(message, "method");

    add_value(headers, MCP_HEADERS_VERSION_HEADER, version);
    add_value(headers, "Mcp-Method", method);
    for (size_t i = 0; i < ARRAY_SIZE(name_members); i++) {
        if (lenient_string_is(method, name_members[i].method))
            add_value(headers, "Mcp-Name", lenient_member(params, name_members[i].member));
    }
    if (!lenient_string_is(method, "tools/call") || lenient_text(lenient_member(params, "name"), &tool) < 0)
        return;

    const char *schema = table_get(&known->schemas, buffer_text(&tool), tool.length);

    if (schema)
        add_parameters((struct json){schema, strlen(schema)}, lenient_member(params, "arguments"), 0,
                       headers);
}
