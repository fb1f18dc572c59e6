#include "gate/rpc/stray_output.h"

#include <string.h>

#include "gate/rpc/request.h"
#include "mcp/reply.h"

static const char spoiled_fault[] =
    "forkfence: the server replied, but other output on its stdout spoiled the reply. The request may have "
    "taken effect. What the server starts must not write to the server's stdout.";
static const char framing_fault[] = "forkfence: the server " MESSAGE_FRAMING_CAUSE;

static void give_up_on(struct request *request, const char *fault)
{
    if (!request || request->state != REQUEST_FORWARDED)
        return;
    request->fault = request->fault ?: fault;
    request_expect_reply(request);
}

void stray_output_give_up(struct request *request)
{
    give_up_on(request, spoiled_fault);
}

static bool give_up_for_framing(void *request, void *context)
{
    (void)context;
    give_up_on(request, framing_fault);
    return true;
}

/* Where the object or array that ends the line begins, or NULL. What comes before it may be anything. */
static const char *last_value(struct json line)
{
    bool in_string = false;
    size_t depth = 0;

    for (const char *at = line.start + line.length; at-- > line.start;) {
        const char *escapes = at;

        while (*at == '"' && escapes > line.start && escapes[-1] == '\\')
            escapes--;
        if (*at == '"' && (at - escapes) % 2 == 0)
            in_string = !in_string;
        else if (!in_string && (*at == '}' || *at == ']'))
            depth++;
        else if (!in_string && (*at == '{' || *at == '[') && depth && !--depth)
            return at;
        if (!depth)
            break;
    }
    return NULL;
}

/* A server may log the replies of another JSON-RPC peer, whose ids are as small as the client's. */
static bool may_answer(const struct request *request, struct json text)
{
    struct json_fault fault;
    struct reply reply;

    if (!request || !request->call ||
        json_scan(text.start, text.length, JSON_ALLOW_BAD_UTF8, &text, &fault) < 0 ||
        !reply_read(text, &reply))
        return true;
    reply_read_result(&reply);
    return reply.error.length || reply.content.length || reply.structured.length || reply.starts_task ||
           lenient_member(reply.result, "resultType").length;
}

/* `text` begins as a reply would, and may break off or go on with anything. */
static void check_reply_start(struct gate *gate, struct route *route, struct json text)
{
    CLEANUP(partial_message_release) struct partial_message partial = {0};

    partial_message_add(&partial, text.start, text.length);
    if (!partial_message_is_reply(&partial))
        return;
    gate->reply_is_torn = !partial_message_id(&partial).length;
    if (gate->reply_is_torn || !memmem(text.start, text.length, "\"jsonrpc\"", strlen("\"jsonrpc\"")))
        return;

    struct request *request = request_find(gate, route, partial_message_id(&partial));

    if (may_answer(request, text))
        give_up_on(request, spoiled_fault);
}

/* The rest of a torn reply, of a server that writes the id after the result. */
static void check_reply_end(struct gate *gate, struct route *route, struct json line)
{
    CLEANUP(partial_message_release) struct partial_message partial = {0};
    const char *end = line.start + line.length;
    const char *key = NULL;

    for (const char *at = line.start; (at = memmem(at, (size_t)(end - at), "\"id\"", strlen("\"id\""))); at++)
        key = at;
    if (!key || end[-1] != '}')
        return;
    partial_message_add(&partial, "{", 1);
    partial_message_add(&partial, key, (size_t)(end - key));
    gate->reply_is_torn = false;
    give_up_on(request_find(gate, route, partial_message_id(&partial)), spoiled_fault);
}

void stray_output_find_spoiled(struct gate *gate, struct route *route, struct json line)
{
    const char *start = last_value(line);
    struct json last = {start, start ? (size_t)(line.start + line.length - start) : 0};

    if (gate->reply_is_torn && !start)
        check_reply_end(gate, route, line);
    check_reply_start(gate, route, line);
    if (!start || start == line.start)
        return;
    check_reply_start(gate, route, last);
    for (struct json item = {0}; lenient_opens(last, '[') && lenient_next(last, &item);)
        check_reply_start(gate, route, item);
}

void stray_output_check_line(struct gate *gate, struct route *route, struct json line, bool has_reply)
{
    gate->server_has_replied |= has_reply;
    /* Only a message counts as use, or a server that logs to its stdout would never be idle. */
    if (has_reply || reply_is_rpc(line)) {
        call_queue_note_activity(&gate->calls->queue);
        return;
    }
    /* Later on, such a line is more likely the output of a tool that fetches a page. */
    if (!gate->server_has_replied && message_is_length_header(line.start, line.length)) {
        if (!gate->told_of_server_framing)
            log_notice("the server " MESSAGE_FRAMING_CAUSE);
        gate->told_of_server_framing = true;
        table_filter(&gate->requests, give_up_for_framing, NULL);
    } else if (gate->requests.count) {
        stray_output_find_spoiled(gate, route, line);
    }
}
