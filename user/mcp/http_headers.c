#include "mcp/http_headers.h"

#include <string.h>

#include "base/base64.h"
#include "base/text.h"
#include "mcp/envelope.h"
#include "mcp/message.h"

#define FIRST_MODERN_VERSION "2026-07-28"

static const char *const known_versions[] = {
    FIRST_MODERN_VERSION, "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", "2024-10-07",
};

static struct json member(struct json object, const char *name)
{
    struct json value;

    (void)json_member(object, name, &value);
    return value;
}

/* Versions are dates, so they sort as text. */
static bool is_modern(const char *version)
{
    return version && strcmp(version, FIRST_MODERN_VERSION) >= 0;
}

/* What Mcp-Name repeats, if anything. */
static struct json name_of(struct json method, struct json params)
{
    static const char *const keys[][2] = {
        {"tools/call", "name"},  {"prompts/get", "name"},    {"resources/read", "uri"},
        {"tasks/get", "taskId"}, {"tasks/update", "taskId"}, {"tasks/cancel", "taskId"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        if (json_string_is(method, keys[i][0]))
            return member(params, keys[i][1]);
    }
    return (struct json){0};
}

static bool name_agrees(const char *header, struct json name)
{
    static const char opening[] = "=?base64?";
    CLEANUP(buffer_release) struct buffer decoded = {0};
    CLEANUP(buffer_release) struct buffer text = {0};
    size_t length = strlen(header);
    size_t frame = strlen(opening) + strlen("?=");

    if (length < frame || strncmp(header, opening, strlen(opening)) != 0 ||
        strcmp(header + length - 2, "?=") != 0)
        return json_string_is(name, header);
    return base64_decode(&decoded, header + strlen(opening), length - frame) &&
           json_string(name, &text) == 0 && decoded.length == text.length &&
           memcmp(buffer_text(&decoded), buffer_text(&text), text.length) == 0;
}

static int refuse(const char *header, const char *value, struct error *error)
{
    return error_set(error, RPC_HEADER_MISMATCH, "the %s header %s", header,
                     value ? "does not agree with the body" : "is missing");
}

int http_headers_check(const struct http_headers *headers, struct json message, bool *modern,
                       struct error *error)
{
    CLEANUP(buffer_release) struct buffer claimed = {0};
    struct json method = member(message, "method");
    struct json params = member(message, "params");
    struct json version = member(member(params, "_meta"), "io.modelcontextprotocol/protocolVersion");
    struct json name = name_of(method, params);

    (void)json_string(version, &claimed);
    *modern =
        is_modern(claimed.data) || (is_modern(headers->version) && !json_string_is(method, "initialize"));

    bool required = *modern && method.length && member(message, "id").length;

    if (*modern && json_type(message) == JSON_ARRAY)
        return error_set(error, RPC_INVALID_REQUEST, "this version of the protocol has no batches");
    if (required && (!headers->version || !json_string_is(version, headers->version)))
        return refuse("MCP-Protocol-Version", headers->version, error);
    if (headers->method ? !json_string_is(method, headers->method) : required)
        return refuse("Mcp-Method", headers->method, error);
    if (json_type(name) == JSON_STRING && (headers->name ? !name_agrees(headers->name, name) : required))
        return refuse("Mcp-Name", headers->name, error);
    return 0;
}

bool http_headers_know_version(const char *version)
{
    for (size_t i = 0; i < ARRAY_SIZE(known_versions); i++) {
        if (text_equal(version, known_versions[i]))
            return true;
    }
    return false;
}

void http_headers_add_version_error(struct buffer *out, struct json id, const char *requested)
{
    CLEANUP(buffer_release) struct buffer data = {0};

    buffer_add_text(&data, "{\"supported\":[");
    for (size_t i = 0; i < ARRAY_SIZE(known_versions); i++)
        buffer_add_format(&data, "%s\"%s\"", i ? "," : "", known_versions[i]);
    buffer_add_text(&data, "],\"requested\":");
    json_add_string(&data, requested, strlen(requested));
    buffer_add_text(&data, "}");
    envelope_add_error(out, id, RPC_UNSUPPORTED_VERSION,
                       "forkfence: the MCP-Protocol-Version header names an unknown version", data.data);
}
