#include "tools/init/list_tools.h"

#include <errno.h>

#include "base/table.h"
#include "mcp/json_lenient.h"

#define CLIENT "{\"name\":\"forkfence\",\"version\":\"" FORKFENCE_VERSION "\"}"

enum {
    MAX_PAGES = 10000,
    MAX_TOOLS = 10000,
    MAX_CURSOR = 16 << 10,
    MAX_BYTES = 64 << 20,
};

static const char INITIALIZE[] =
    "{\"protocolVersion\":\"2025-11-25\",\"capabilities\":{},\"clientInfo\":" CLIENT "}";
static const char MODERN_META[] = "\"_meta\":{\"io.modelcontextprotocol/protocolVersion\":\"2026-07-28\","
                                  "\"io.modelcontextprotocol/clientCapabilities\":{},"
                                  "\"io.modelcontextprotocol/clientInfo\":" CLIENT "}";

struct server_tools {
    struct stdio_client *client;
    struct buffer refusal; /* of `initialize`, which marks a modern server */
    struct buffer cursor;  /* as written; empty before the first page and after the last */
    struct table cursors;
    struct buffer *tools;
    size_t count;
};

static void server_tools_release(struct server_tools *listed)
{
    buffer_release(&listed->refusal);
    buffer_release(&listed->cursor);
    table_release(&listed->cursors, NULL);
}

static void add_failure(struct buffer *out, const struct reply *reply)
{
    (void)lenient_text(lenient_member(reply->error, "message"), out);
    if (!buffer_text(out)[0])
        buffer_add_text(out, "no reason given");
}

/* The handshake comes first, because some older servers exit at any other opening. */
static int greet(struct server_tools *listed, struct error *error)
{
    struct reply reply;
    int result = stdio_client_ask(listed->client, "initialize", INITIALIZE, &reply, error);

    if (result < 0)
        return result;
    if (reply_failed(&reply))
        add_failure(&listed->refusal, &reply);
    else
        stdio_client_notify(listed->client, "notifications/initialized");
    return 0;
}

static int explain_refusal(const struct server_tools *listed, const struct reply *reply, struct error *error)
{
    CLEANUP(buffer_release) struct buffer cause = {0};

    add_failure(&cause, reply);
    if (listed->refusal.length)
        return error_set(error, -EPROTO,
                         "the server refused both initialize (%.200s) and tools/list (%.200s)",
                         listed->refusal.data, cause.data);
    return error_set(error, -EPROTO, "the server refused tools/list: %.200s", cause.data);
}

static int take_cursor(struct server_tools *listed, struct json cursor, struct error *error)
{
    buffer_release(&listed->cursor);
    if (!lenient_opens(cursor, '"'))
        return 0;
    if (cursor.length > MAX_CURSOR)
        return error_set(error, -EPROTO, "the server gave a cursor of over %d KiB", MAX_CURSOR >> 10);
    if (table_put(&listed->cursors, cursor.start, cursor.length, listed))
        return error_set(error, -ELOOP,
                         "the server's list of tools never ends: it gave the same cursor twice");
    if (listed->cursors.count >= MAX_PAGES)
        return error_set(error, -E2BIG, "the server's list of tools has more than %d pages", MAX_PAGES);
    buffer_add(&listed->cursor, cursor.start, cursor.length);
    return 0;
}

static int take_page(struct server_tools *listed, struct error *error)
{
    bool modern = listed->refusal.length;
    bool later = listed->cursor.length;
    CLEANUP(freep)
    char *params = memory_format("{%s%s%s%s}", modern ? MODERN_META : "", modern && later ? "," : "",
                                 later ? "\"cursor\":" : "", buffer_text(&listed->cursor));
    struct reply reply;
    int result = stdio_client_ask(listed->client, "tools/list", params, &reply, error);

    if (result < 0)
        return result;
    if (reply_failed(&reply))
        return explain_refusal(listed, &reply, error);

    struct json tools = lenient_member(reply.result, "tools");

    if (!lenient_opens(tools, '['))
        return error_set(error, -EPROTO, "the server's reply to tools/list has no array of tools");
    for (struct json tool = {0}; lenient_next(tools, &tool);) {
        if (listed->count == MAX_TOOLS || listed->tools->length + tool.length > MAX_BYTES)
            return error_set(error, -E2BIG, "the server lists more than %d tools, or %d MiB", MAX_TOOLS,
                             MAX_BYTES >> 20);
        buffer_add_text(listed->tools, listed->count++ ? "," : "");
        buffer_add(listed->tools, tool.start, tool.length);
    }
    return take_cursor(listed, lenient_member(reply.result, "nextCursor"), error);
}

int server_tools_take(struct stdio_client *client, struct buffer *tools, struct error *error)
{
    CLEANUP(server_tools_release) struct server_tools listed = {.client = client, .tools = tools};
    int result = greet(&listed, error);

    buffer_add_text(tools, "[");
    for (bool more = true; result == 0 && more; more = listed.cursor.length)
        result = take_page(&listed, error);
    buffer_add_text(tools, "]");
    return result;
}
