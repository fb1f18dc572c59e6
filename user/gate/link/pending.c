#include "gate/link/pending.h"

#include <assert.h>
#include <sys/param.h>

#include "base/clock.h"
#include "policy/rule_names.h"

struct pending_request *pending_request_new(const struct control_message *message, int64_t wait_ms,
                                            answer_callback *callback, void *context)
{
    const struct control_op_info *info = control_op_info(message->op);
    struct pending_request *request = memory_new(1, sizeof(*request));

    assert(info->direction == TO_DAEMON && !info->answer == !callback);
    *request = (struct pending_request){
        .message = control_message_copy(message),
        .number = control_message_number(message),
        .deadline = clock_monotonic() + MAX(wait_ms, info->least_wait_ms),
        .callback = callback,
        .context = context,
    };
    return request;
}

void pending_request_free(struct pending_request *request)
{
    control_message_free(request->message);
    free(request);
}

enum control_op pending_request_answer(const struct pending_request *request)
{
    return control_op_info(request->message->op)->answer;
}

void pending_request_send(struct pending_request *request, struct channel *channel, int fd)
{
    if (request->sent && pending_request_is(request, OP_ADMIT))
        request->message->admit.again = true;
    request->sent = true;
    if (fd < 0)
        channel_send(channel, request->message);
    else
        channel_send_fd(channel, request->message, fd);
}

void pending_request_withdraw(struct pending_request *request)
{
    assert(pending_request_is(request, OP_ADMIT) && !request->sent);

    struct call_summary call = request->message->admit.call;

    call.rule = RULE_UNAVAILABLE;
    request->message->op = OP_DENY;
    request->message->deny = call;
}
