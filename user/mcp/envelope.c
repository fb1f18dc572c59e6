#include "mcp/envelope.h"

#include <assert.h>
#include <string.h>

#define OPENING "{\"jsonrpc\":\"2.0\""

static void open_with_id(struct buffer *out, struct json id)
{
    buffer_add_text(out, OPENING ",\"id\":");
    if (id.length)
        buffer_add(out, id.start, id.length);
    else
        buffer_add_text(out, "null");
}

/* Adds nothing if `value` is NULL. */
static void add_member(struct buffer *out, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_add_format(out, ",\"%s\":", name);
    buffer_add_text(out, value);
}

static void close_with_method(struct buffer *out, const char *method, const char *params)
{
    assert(method);
    buffer_add_text(out, ",\"method\":");
    json_add_string(out, method, strlen(method));
    add_member(out, "params", params);
    buffer_add_text(out, "}");
}

void envelope_add_request(struct buffer *out, struct json id, const char *method, const char *params)
{
    assert(id.length);
    open_with_id(out, id);
    close_with_method(out, method, params);
}

void envelope_add_notification(struct buffer *out, const char *method, const char *params)
{
    buffer_add_text(out, OPENING);
    close_with_method(out, method, params);
}

void envelope_add_result(struct buffer *out, struct json id, const char *result)
{
    assert(result);
    open_with_id(out, id);
    add_member(out, "result", result);
    buffer_add_text(out, "}");
}

void envelope_add_error(struct buffer *out, struct json id, int code, const char *message, const char *data)
{
    assert(message);
    open_with_id(out, id);
    buffer_add_format(out, ",\"error\":{\"code\":%d,\"message\":", code);
    json_add_string(out, message, strlen(message));
    add_member(out, "data", data);
    buffer_add_text(out, "}}");
}
