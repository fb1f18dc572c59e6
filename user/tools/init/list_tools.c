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

struct inventory {
    struct dialogue *dialogue;
    struct buffer refusal; /* of `initialize`, which marks a modern server */
    struct buffer cursor;  /* as written; empty before the first page and after the last */
    struct table cursors;
    struct buffer *tools;
    size_t count;
};

static void inventory_release(struct inventory *inventory)
{
    buffer_release(&inventory->refusal);
    buffer_release(&inventory->cursor);
    table_release(&inventory->cursors, NULL);
}

static void add_failure(struct buffer *out, const struct reply *reply)
{
    (void)skim_text(skim_member(reply->error, "message"), out);
    if (!buffer_text(out)[0])
        buffer_add_text(out, "no reason given");
}

/* The handshake comes first, because some older servers exit at any other opening. */
static int greet(struct inventory *inventory, struct error *error)
{
    struct reply reply;
    int result = dialogue_ask(inventory->dialogue, "initialize", INITIALIZE, &reply, error);

    if (result < 0)
        return result;
    if (reply_failed(&reply))
        add_failure(&inventory->refusal, &reply);
    else
        dialogue_notify(inventory->dialogue, "notifications/initialized");
    return 0;
}

static int explain_refusal(const struct inventory *inventory, const struct reply *reply, struct error *error)
{
    CLEANUP(buffer_release) struct buffer cause = {0};

    add_failure(&cause, reply);
    if (inventory->refusal.length)
        return error_set(error, -EPROTO,
                         "the server refused both initialize (%.200s) and tools/list (%.200s)",
                         inventory->refusal.data, cause.data);
    return error_set(error, -EPROTO, "the server refused tools/list: %.200s", cause.data);
}

static int take_cursor(struct inventory *inventory, struct json cursor, struct error *error)
{
    buffer_release(&inventory->cursor);
    if (!skim_opens(cursor, '"'))
        return 0;
    if (cursor.length > MAX_CURSOR)
        return error_set(error, -EPROTO, "the server gave a cursor of over %d KiB", MAX_CURSOR >> 10);
    if (table_put(&inventory->cursors, cursor.start, cursor.length, inventory))
        return error_set(error, -ELOOP,
                         "the server's list of tools never ends: it gave the same cursor twice");
    if (inventory->cursors.count >= MAX_PAGES)
        return error_set(error, -E2BIG, "the server's list of tools has more than %d pages", MAX_PAGES);
    buffer_add(&inventory->cursor, cursor.start, cursor.length);
    return 0;
}

static int take_page(struct inventory *inventory, struct error *error)
{
    bool modern = inventory->refusal.length;
    bool later = inventory->cursor.length;
    CLEANUP(freep)
    char *params = memory_format("{%s%s%s%s}", modern ? MODERN_META : "", modern && later ? "," : "",
                                 later ? "\"cursor\":" : "", buffer_text(&inventory->cursor));
    struct reply reply;
    int result = dialogue_ask(inventory->dialogue, "tools/list", params, &reply, error);

    if (result < 0)
        return result;
    if (reply_failed(&reply))
        return explain_refusal(inventory, &reply, error);

    struct json tools = skim_member(reply.result, "tools");

    if (!skim_opens(tools, '['))
        return error_set(error, -EPROTO, "the server's reply to tools/list has no array of tools");
    for (struct json tool = {0}; skim_next(tools, &tool);) {
        if (inventory->count == MAX_TOOLS || inventory->tools->length + tool.length > MAX_BYTES)
            return error_set(error, -E2BIG, "the server lists more than %d tools, or %d MiB", MAX_TOOLS,
                             MAX_BYTES >> 20);
        buffer_add_text(inventory->tools, inventory->count++ ? "," : "");
        buffer_add(inventory->tools, tool.start, tool.length);
    }
    return take_cursor(inventory, skim_member(reply.result, "nextCursor"), error);
}

int inventory_take(struct dialogue *dialogue, struct buffer *tools, struct error *error)
{
    CLEANUP(inventory_release) struct inventory inventory = {.dialogue = dialogue, .tools = tools};
    int result = greet(&inventory, error);

    buffer_add_text(tools, "[");
    for (bool more = true; result == 0 && more; more = inventory.cursor.length)
        result = take_page(&inventory, error);
    buffer_add_text(tools, "]");
    return result;
}
