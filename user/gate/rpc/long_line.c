/* A long line from the server that passes as it arrives, and so cannot be edited. gate.h declares these
 * functions. */
#include "base/io/framer.h"
#include "base/text.h"
#include "gate/rpc/request.h"
#include "gate/rpc/stray_output.h"
#include "gate/rpc/task.h"
#include "mcp/edit.h"
#include "mcp/own_reply.h"

static struct request *find_request_of(const struct gate *gate, const struct partial_message *partial)
{
    return partial_message_is_reply(partial) ? request_find(gate, NULL, partial_message_id(partial)) : NULL;
}

/* Many servers write the id last, so a line may have to be judged without one. */
static bool may_list_hidden_tools(const struct gate *gate, const struct partial_message *partial,
                                  const struct request *request)
{
    if (!gate->unanswered_lists || partial->has_method || !gate_client_hides_tools(gate->client))
        return false;
    return !request || request->topic == TOPIC_TOOL_LIST;
}

bool gate_may_stream(const struct gate *gate, const struct partial_message *partial)
{
    const struct request *request = find_request_of(gate, partial);

    return request && request->call && request->state == REQUEST_FORWARDED && request->topic == TOPIC_NONE &&
           !request->batch && partial->has_content && !gate->client->note_count &&
           !gate->tracker_ops->is_on(gate->tracker) &&
           !(gate->unanswered_lists && gate_client_hides_tools(gate->client)) &&
           gate_call_is_quiet(request->call);
}

bool gate_begin_oversized(struct gate *gate, const struct partial_message *partial)
{
    struct request *request = find_request_of(gate, partial);

    if (gate->tracker_ops->owns(gate->tracker, partial_message_id(partial)))
        return false;
    if (may_list_hidden_tools(gate, partial, request)) {
        log_notice("dropped a line of over %d MiB from the server, because it may list hidden tools",
                   FRAMER_MAX_LINE >> 20);
        return false;
    }
    buffer_resize(&gate->passing_id, 0);
    if (request && request->state == REQUEST_FORWARDED) {
        request->state = REQUEST_PASSING;
        buffer_add(&gate->passing_id, partial->id.data, partial->id.length);
    }
    return !request || request->state != REQUEST_ABANDONED;
}

static void give_up_on_passing(struct gate *gate)
{
    struct request *request = request_find(gate, NULL, edit_span(&gate->passing_id));

    if (!request || request->state != REQUEST_PASSING)
        return;
    request->state = REQUEST_FORWARDED;
    stray_output_give_up(request);
}

bool gate_check_oversized(struct gate *gate, const struct partial_message *partial)
{
    if (!gate->passing_id.length ||
        (!partial->has_method && text_equal(buffer_text(&partial->id), buffer_text(&gate->passing_id))))
        return true;
    give_up_on_passing(gate);
    return false;
}

static void answer_dropped(struct request *request)
{
    CLEANUP(buffer_release) struct buffer answer = {0};
    CLEANUP(freep)
    char *cause = memory_format("its reply is longer than %d MiB, and cannot be checked for hidden tools",
                                FRAMER_MAX_LINE >> 20);

    own_reply_add_refusal(&answer, request_id(request), RPC_INTERNAL_ERROR, cause);
    request_answer(request, &answer);
}

void gate_end_oversized(struct gate *gate, const struct partial_message *partial, struct json last_piece,
                        bool passed)
{
    struct request *request = find_request_of(gate, partial);

    if (passed && gate->passing_id.length && !partial->is_whole) {
        give_up_on_passing(gate);
        stray_output_find_spoiled(gate, NULL, last_piece);
        return;
    }
    if (!request || (request->state != REQUEST_PASSING && !request_awaits_reply(request)))
        return;
    if (!passed && request->state == REQUEST_FORWARDED)
        answer_dropped(request);

    bool failed = partial->has_error_object || partial->is_error;

    if (request->call)
        gate_call_end(request->call, !partial->has_result ? "rpc_error" : failed ? "error" : "ok");
    if (request->topic == TOPIC_TASK_RESULT)
        task_observe_result(gate, request_task(request), failed, NULL);
    gate->unanswered_lists -= request->topic == TOPIC_TOOL_LIST;
    request_free(request);
}
