#include "gate/calls/call_table.h"

#include <errno.h>

#include "gate/calls/approval.h"

struct gate_call *call_table_find(const struct call_table *calls, int64_t number)
{
    return table_get(&calls->by_number, &number, sizeof(number));
}

void call_table_release(struct call_table *calls)
{
    gate_client_release(&calls->own);
    table_release(&calls->by_number, NULL);

    pacing_release(&calls->pacer);
    call_queue_release(&calls->queue);
    notifier_free(calls->notifier);
    host_policy_drop(calls->ceiling);
    free(calls->ceiling_fault);
}

bool call_table_has_ceiling(const struct call_table *calls)
{
    return calls->ceiling || calls->ceiling_fault;
}

/* Applies the rules that decide how a call waits. gate_call_review() applies the others when it goes. */
static void review_waiting(struct call_table *calls)
{
    CALL_FOREACH(call, &calls->queue.waiting) {
        call->entry.serial = policy_stack_is_serial(gate_client_stack(call->client), call->tool);
        approval_review(call);
    }
}

void call_table_set_ceiling(struct call_table *calls, bool present, int fd)
{
    struct error error;

    /* A channel keeps only the last descriptor. After two quick reloads, the first message may have taken
     * the newer text, which leaves the second without one. */
    if (present && fd < 0 && fd != -EMFILE && call_table_has_ceiling(calls))
        return;
    call_queue_recheck(&calls->queue);
    host_policy_drop(TAKE(calls->ceiling));
    free(TAKE(calls->ceiling_fault));
    if (present && fd == -EMFILE)
        calls->ceiling_fault = memory_copy("the gate had too many open files to receive the host's ceiling. "
                                           "Start the server again, or have the daemon reload its policy.");
    else if (present && host_policy_read(fd, &calls->ceiling, &error) < 0)
        calls->ceiling_fault =
            memory_format("the host's ceiling cannot be read (%s). Start the server again with the daemon's "
                          "version of forkfence.",
                          error.text);
    review_waiting(calls);
}

static bool list_if_running(void *value, void *numbers)
{
    const struct gate_call *call = value;

    if (call->admitted && (call->state == CALL_RUNNING || call->state == CALL_STOPPED))
        buffer_add(numbers, &call->number, sizeof(call->number));
    return true;
}

void call_table_list_running(struct call_table *calls, struct buffer *numbers)
{
    table_filter(&calls->by_number, list_if_running, numbers);
}
