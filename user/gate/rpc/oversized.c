/* A line of the server's that is too long to hold, and so cannot be edited. */
#include "base/io/framer.h"
#include "gate/rpc/hiding.h"
#include "gate/rpc/task.h"
#include "gate/sandboxes/tracker.h"
#include "mcp/own_reply.h"

static struct request *find_outlined(const struct gate *gate, const struct partial_message *partial)
{
    return partial_message_is_reply(partial) ? request_find(gate, NULL, partial_message_id(partial)) : NULL;
}

/* Many servers write the id last, so a line may have to be judged without one. */
static bool may_list_hidden_tools(const struct gate *gate, const struct partial_message *partial,
                                  const struct request *request)
{
    if (!gate->unanswered_lists || partial->has_method || !hiding_is_on(gate->client))
        return false;
    return !request || request->topic == TOPIC_TOOL_LIST;
}

bool gate_begin_oversized(struct gate *gate, const struct partial_message *partial)
{
    struct request *request = find_outlined(gate, partial);

    if (sandbox_tracker_owns(gate->tracker, partial_message_id(partial)))
        return false;
    if (may_list_hidden_tools(gate, partial, request)) {
        log_notice("dropped a line of over %d MiB from the server, because it may list hidden tools",
                   FRAMER_MAX_LINE >> 20);
        return false;
    }
    if (request && request->state == REQUEST_FORWARDED)
        request->state = REQUEST_PASSING;
    return !request || request->state != REQUEST_ABANDONED;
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

void gate_end_oversized(struct gate *gate, const struct partial_message *partial, bool passed)
{
    struct request *request = find_outlined(gate, partial);

    if (!request || (request->state != REQUEST_PASSING && !request_awaits_reply(request)))
        return;
    if (!passed && request->state == REQUEST_FORWARDED)
        answer_dropped(request);
    if (request->call)
        gate_call_end(request->call, !partial->has_error   ? "ok"
                                     : partial->has_result ? "error"
                                                           : "rpc_error");
    if (request->topic == TOPIC_TASK_RESULT)
        task_observe_result(gate, request_task(request), partial->has_error, NULL);
    gate->unanswered_lists -= request->topic == TOPIC_TOOL_LIST;
    request_free(request);
}
