#include "tools/init/list_tools.h"

#include <errno.h>

#include "base/table.h"
#include "mcp/json_lenient.h"

#define CLIENT "{\"name\":\"forkfence\",\"version\":\"" FORKFENCE_VERSION "\"}"

enum {
    MAX_PAGES = 10000,
    MAX_TOOLS = 10000,
    MAX_CURSOR_BYTES = 16 << 10,
    MAX_BYTES = 64 << 20,
};

static const char INITIALIZE[] =
    "{\"protocolVersion\":\"2025-11-25\",\"capabilities\":{},\"clientInfo\":" CLIENT "}";
static const char MODERN_META[] = "\"_meta\":{\"io.modelcontextprotocol/protocolVersion\":\"2026-07-28\","
                                  "\"io.modelcontextprotocol/clientCapabilities\":{},"
                                  "\"io.modelcontextprotocol/clientInfo\":" CLIENT "}";

struct listing {
    struct unfenced_server *server;
    struct buffer refusal; /* why the server refused `initialize`; one that does is taken to be modern */
    struct buffer cursor;  /* as JSON; empty before the first page and after the last */
    struct table cursors;  /* all that the server has given */
    struct buffer *tools;
    size_t count;
};

static void listing_release(struct listing *listing)
{
    buffer_release(&listing->refusal);
    buffer_release(&listing->cursor);
    table_release(&listing->cursors, NULL);
}

static void add_failure(struct buffer *out, const struct reply *reply)
{
    (void)lenient_text(lenient_member(reply->error, "message"), out);
    if (!buffer_text(out)[0])
        buffer_add_text(out, "no reason given");
}

/* The handshake comes first, because some older servers exit if the first request is any other. */
static int initialize(struct listing *listing, struct error *error)
{
    struct reply reply;
    int result = unfenced_server_ask(listing->server, "initialize", INITIALIZE, &reply, error);

    if (result < 0)
        return result;
    if (reply_failed(&reply))
        add_failure(&listing->refusal, &reply);
    else
        unfenced_server_notify(listing->server, "notifications/initialized");
    return 0;
}

static int explain_refusal(const struct listing *listing, const struct reply *reply, struct error *error)
{
    CLEANUP(buffer_release) struct buffer cause = {0};

    add_failure(&cause, reply);
    if (listing->refusal.length)
        return error_set(error, -EPROTO,
                         "the server refused both initialize (%.200s) and tools/list (%.200s)",
                         listing->refusal.data, cause.data);
    return error_set(error, -EPROTO, "the server refused tools/list: %.200s", cause.data);
}

static int take_cursor(struct listing *listing, struct json cursor, struct error *error)
{
    buffer_release(&listing->cursor);
    if (!lenient_opens(cursor, '"'))
        return 0;
    if (cursor.length > MAX_CURSOR_BYTES)
        return error_set(error, -EPROTO, "the server gave a cursor of over %d KiB", MAX_CURSOR_BYTES >> 10);
    if (table_put(&listing->cursors, cursor.start, cursor.length, listing))
        return error_set(error, -ELOOP,
                         "the server's list of tools never ends: it gave the same cursor twice");
    if (listing->cursors.count >= MAX_PAGES)
        return error_set(error, -E2BIG, "the server's list of tools has more than %d pages", MAX_PAGES);
    buffer_add(&listing->cursor, cursor.start, cursor.length);
    return 0;
}

static int take_page(struct listing *listing, struct error *error)
{
    bool modern = listing->refusal.length;
    bool later = listing->cursor.length;
    CLEANUP(freep)
    char *params = memory_format("{%s%s%s%s}", modern ? MODERN_META : "", modern && later ? "," : "",
                                 later ? "\"cursor\":" : "", buffer_text(&listing->cursor));
    struct reply reply;
    int result = unfenced_server_ask(listing->server, "tools/list", params, &reply, error);

    if (result < 0)
        return result;
    if (reply_failed(&reply))
        return explain_refusal(listing, &reply, error);

    struct json tools = lenient_member(reply.result, "tools");

    if (!lenient_opens(tools, '['))
        return error_set(error, -EPROTO, "the server's reply to tools/list has no array of tools");
    for (struct json tool = {0}; lenient_next(tools, &tool);) {
        if (listing->count == MAX_TOOLS || listing->tools->length + tool.length > MAX_BYTES)
            return error_set(error, -E2BIG, "the server lists more than %d tools, or %d MiB", MAX_TOOLS,
                             MAX_BYTES >> 20);
        buffer_add_text(listing->tools, listing->count++ ? "," : "");
        buffer_add(listing->tools, tool.start, tool.length);
    }
    return take_cursor(listing, lenient_member(reply.result, "nextCursor"), error);
}

int list_tools_ask(struct unfenced_server *server, struct buffer *tools, struct error *error)
{
    CLEANUP(listing_release) struct listing listing = {.server = server, .tools = tools};
    int result = initialize(&listing, error);

    buffer_add_text(tools, "[");
    for (bool more = true; result == 0 && more; more = listing.cursor.length)
        result = take_page(&listing, error);
    buffer_add_text(tools, "]");
    return result;
}
