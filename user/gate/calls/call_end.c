/* The end of a call that the daemon knows: its stop, and its fate. */
#include <inttypes.h>

#include "base/text.h"
#include "gate/calls/call_table.h"

void gate_call_mark_stopped(struct gate_call *call, const char *text)
{
    if (!call || (call->state != CALL_RUNNING && call->state != CALL_ENDING))
        return;
    log_debug("call %" PRId64 ": stopped by the daemon", call->number);
    gate_call_set_text(call, memory_copy(text));
    if (call->state == CALL_RUNNING) {
        call->state = CALL_STOPPED;
        gate_call_notify_owner(call);
    }
}

void gate_call_keep_notes(void *client, int64_t number, const struct control_message *answer)
{
    (void)number;
    for (size_t i = 0; answer && answer->fate.notes[i]; i++)
        gate_client_add_note(client, answer->fate.notes[i]);
}

static void on_fate(void *context, int64_t number, const struct control_message *answer)
{
    struct gate_client *client = context;
    struct gate_call *call = call_table_find(client->calls, number);
    const char *stopped = answer ? answer->fate.stopped : NULL;

    gate_call_keep_notes(client, number, answer);
    if (!call || call->state != CALL_ENDING) {
        gate_client_add_note(client, stopped);
        return;
    }
    if (stopped)
        gate_call_set_text(call, memory_copy(stopped));
    call->state = CALL_ENDED;
    gate_call_notify_owner(call);
}

static struct control_message describe_end(const struct gate_call *call, const char *outcome)
{
    return (struct control_message){OP_END, gate_client_identity(call->client),
                                    .end = {call->number, outcome, .latency_us = call->latency_us}};
}

static void request_fate(struct gate_call *call, const char *outcome, answer_callback *callback)
{
    struct control_message message = describe_end(call, outcome);

    log_debug("call %" PRId64 ": ended as %s; asking for its fate", call->number, outcome);
    link_request(call->calls->link, &message, callback, call->client);
}

bool gate_call_is_quiet(const struct gate_call *call)
{
    return call->state == CALL_RUNNING && link_allows_fast_reply(call->calls->link, call->mark);
}

/* An `rpc_error` gives charges back. Its reply waits for the daemon, so that the client cannot try again, in
 * any session, before that refund. */
static bool end_with_fast_reply(struct gate_call *call, const char *outcome)
{
    if (text_equal(outcome, "rpc_error") || !gate_call_is_quiet(call))
        return false;

    struct control_message message = describe_end(call, outcome);

    log_debug("call %" PRId64 ": ended as %s, with a fast reply", call->number, outcome);
    message.end.fast_reply = true;
    link_send_soon(call->calls->link, &message);
    call->state = CALL_ENDED;
    return true;
}

void gate_call_end(struct gate_call *call, const char *outcome)
{
    call_queue_leave(call);
    if (end_with_fast_reply(call, outcome))
        return;
    call->state = call->admitted ? CALL_ENDING : CALL_ENDED;
    if (call->admitted)
        request_fate(call, outcome, on_fate);
}

void gate_call_forget(struct gate_call *call, const char *outcome)
{
    request_fate(call, outcome, gate_call_keep_notes);
}

void gate_call_dismiss(struct gate_call *call, const char *outcome)
{
    call_queue_leave(call);
    call->state = CALL_ENDED;
    if (call->admitted)
        gate_call_forget(call, outcome);
}
