/* A line on its way from the server to the client. */
#include "gate/rpc/progress.h"
#include "gate/rpc/stray_output.h"
#include "gate/rpc/task.h"
#include "mcp/edit.h"
#include "mcp/tool_list.h"

/* A message in the line that the gate may have to edit. */
struct server_message {
    struct reply reply;             /* for a notification, only its text is set */
    struct request *request;        /* that it replies to, if one is in flight */
    bool dropped;                   /* it comes too late, or is meant for the gate alone */
    struct task_status task_status; /* of a task that has started before */
    struct buffer edited;           /* empty if it stays as it is */
};

struct outbound {
    struct waiter waiter; /* first, so that it converts to the whole */
    struct gate *gate;
    struct route *route;
    const char *bytes;
    size_t length;
    struct json text;
    struct server_message *matches;
    size_t count;
};

static bool hides_tool(const char *tool, const void *client)
{
    return policy_stack_hides(gate_client_stack(client), tool);
}

static const char *outcome_of(const struct reply *reply)
{
    if (!reply->result.length)
        return "rpc_error";
    return reply_failed(reply) ? "error" : "ok";
}

static void end_call(struct outbound *outbound, struct server_message *match)
{
    struct task_status task_status;

    reply_read_result(&match->reply);
    if (!task_status_read_start(&match->reply, &task_status)) {
        gate_call_end(match->request->call, outcome_of(&match->reply));
    } else if (task_start(match->request, &task_status)) {
        task_observe(outbound->gate, &task_status, &outbound->waiter);
        return;
    }
    request_await(match->request, &outbound->waiter);
}

static void take_reply(struct outbound *outbound, struct server_message *match, struct request *request)
{
    struct gate *gate = outbound->gate;

    match->request = request;
    match->dropped = request->state == REQUEST_ABANDONED;
    request->state = REQUEST_REPLIED;
    if (request->call) {
        end_call(outbound, match);
    } else if (request->topic == TOPIC_TOOL_LIST) {
        gate->unanswered_lists--;
        output_schemas_read_list(&gate->schemas, &match->reply);
        gate->calls->observers->tools_listed(gate->client, &match->reply);
    } else if (request->topic == TOPIC_TASK_GET &&
               task_status_read(match->reply.result, &match->task_status)) {
        task_observe(gate, &match->task_status, &outbound->waiter);
    } else if (request->topic == TOPIC_TASK_RESULT) {
        reply_read_result(&match->reply);
        task_observe_result(gate, request_task(request), reply_failed(&match->reply), &outbound->waiter);
    } else if (request->topic == TOPIC_TASK_CANCEL && !reply_failed(&match->reply)) {
        task_cancel(gate, request_task(request));
    }
}

static void outbound_match(struct outbound *outbound, struct json text)
{
    struct gate *gate = outbound->gate;
    struct server_message match = {.reply.text = text};

    if (gate->tracker_ops->see_server(gate->tracker, outbound->route, text)) {
        match.dropped = true;
    } else if (reply_read(text, &match.reply)) {
        struct request *request = request_find(gate, outbound->route, match.reply.id);

        /* A list may still come after its request has been cancelled. */
        if (request_awaits_reply(request))
            take_reply(outbound, &match, request);
        else if (!gate_client_hides_tools(gate->client))
            return;
    } else if (gate->tasks.count && task_status_read_notification(text, &match.task_status)) {
        task_observe(gate, &match.task_status, &outbound->waiter);
    } else if (!progress_see_server(gate, outbound->route, text, &match.edited)) {
        return;
    }
    outbound->matches = memory_resize(outbound->matches, outbound->count + 1, sizeof(match));
    outbound->matches[outbound->count++] = match;
}

static void edit_tool_result(struct server_message *match)
{
    CLEANUP(buffer_release) struct buffer blocks = {0};
    struct request *request = match->request;
    struct output_schemas *schemas = &request->gate->schemas;
    const char *tool = request->call ? request->call->tool : NULL;
    bool stopped =
        request->call ? request->call->text != NULL : task_is_stopped(request->gate, request_task(request));

    if (stopped && request->topic == TOPIC_TASK_START && !match->reply.complete) {
        request_add_failure(request, &match->edited);
    } else if (stopped) {
        request_add_blocks(request, &blocks);
        reply_add_stopped(&match->edited, &match->reply, request_id(request), &blocks);
        task_status_relate(&match->edited, request_task(request));
    } else if (request->gate->client->note_count && reply_has_content(&match->reply)) {
        request_add_blocks(request, &blocks);
        reply_add_noted(&match->edited, &match->reply, &blocks,
                        output_schemas_allow_notes(schemas, tool, &match->reply));
    } else {
        output_schemas_read_result(schemas, &match->reply);
    }
}

static void edit_task_status(struct gate *gate, struct server_message *match)
{
    CLEANUP(buffer_release) struct buffer task_status = {0};

    if (task_add_status(&task_status, gate, &match->task_status, match->request))
        edit_object(&match->edited, match->reply.text,
                    &(struct edit_change){match->request ? "result" : "params", edit_span(&task_status)}, 1);
}

/* Returns whether the line can no longer pass as it came. */
static bool match_edit(struct gate *gate, struct server_message *match)
{
    const struct request *request = match->request;

    if (match->dropped || match->edited.length)
        return true;
    if (match->task_status.id.length)
        edit_task_status(gate, match);
    else if (request && (request->call || request->topic == TOPIC_TASK_RESULT))
        edit_tool_result(match);
    else if (gate_client_hides_tools(gate->client))
        (void)tool_list_add_filtered(&match->edited, &match->reply,
                                     &(struct tool_filter){hides_tool, gate->client});
    return match->edited.length || (request && request->batch);
}

/* Appends the message after `separator`, unless it is dropped or joins a batch. */
static void match_deliver(const struct server_message *match, const char *separator, struct buffer *out)
{
    struct json text = match->edited.length ? edit_span(&match->edited) : match->reply.text;

    if (match->request && match->request->batch) {
        batch_add(match->request->batch, text.start, text.length);
    } else if (!match->dropped) {
        buffer_add_text(out, separator);
        buffer_add(out, text.start, text.length);
    }
}

static void add_edited_array(const struct outbound *outbound, struct buffer *out)
{
    size_t next = 0;

    for (struct json item = {0}; lenient_next(outbound->text, &item);) {
        const char *separator = out->length ? "," : "[";

        if (next < outbound->count && outbound->matches[next].reply.text.start == item.start) {
            match_deliver(&outbound->matches[next++], separator, out);
        } else {
            buffer_add_text(out, separator);
            buffer_add(out, item.start, item.length);
        }
    }
    if (out->length)
        buffer_add_text(out, "]");
}

static void send_edited(const struct outbound *outbound)
{
    CLEANUP(buffer_release) struct buffer out = {0};

    if (lenient_opens(outbound->text, '['))
        add_edited_array(outbound, &out);
    else
        match_deliver(outbound->matches, "", &out);
    if (!out.length)
        return;
    buffer_add_text(&out, "\n");
    outbound->route->to_client(outbound->route, out.data, out.length, false);
}

static void outbound_resume(struct waiter *waiter)
{
    struct outbound *outbound = (struct outbound *)waiter;
    struct route *route = outbound->route;
    struct told_list told = {0};
    bool edited = false;

    for (size_t i = 0; i < outbound->count; i++) {
        const struct request *request = outbound->matches[i].request;

        edited |= match_edit(outbound->gate, &outbound->matches[i]);
        if (outbound->gate->told.count)
            told_list_move(&outbound->gate->told, request && request->batch ? &request->batch->told : &told);
    }
    if (edited)
        send_edited(outbound);
    else
        route->to_client(route, outbound->bytes, outbound->length, false);
    route_report_told(route, &told);
    for (size_t i = 0; i < outbound->count; i++) {
        request_free(outbound->matches[i].request);
        buffer_release(&outbound->matches[i].edited);
    }
    free(outbound->matches);
    free(outbound);
    route->server_done(route);
}

void gate_from_server(struct gate *gate, struct route *route, const char *bytes, size_t length)
{
    struct outbound *outbound = memory_new(1, sizeof(*outbound));
    struct json text = lenient_trim(bytes, length);
    bool matters = gate->requests.count || gate->tasks.count || gate_client_hides_tools(gate->client) ||
                   gate->tracker_ops->is_on(gate->tracker);

    *outbound = (struct outbound){
        .waiter = {.awaited = 1, .resume = outbound_resume},
        .gate = gate,
        .route = route,
        .bytes = bytes,
        .length = length,
        .text = text,
    };
    if (matters && lenient_opens(text, '[')) {
        for (struct json item = {0}; lenient_next(text, &item);)
            outbound_match(outbound, item);
    } else if (matters) {
        outbound_match(outbound, text);
    }
    stray_output_check_line(gate, route, text, outbound->count);
    waiter_release(&outbound->waiter);
}
