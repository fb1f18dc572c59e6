/* What the calls of a session share: their table and the ceiling. */
#include <errno.h>

#include "gate/calls/approval.h"
#include "gate/calls/call.h"

struct call *calls_find(const struct calls *calls, int64_t number)
{
    return table_get(&calls->by_number, &number, sizeof(number));
}

void calls_release(struct calls *calls)
{
    party_release(&calls->own);
    table_release(&calls->by_number, NULL);
    briefing_release(&calls->briefing);
    pacer_release(&calls->pacer);
    turnstile_release(&calls->turnstile);
    notifier_free(calls->notifier);
    host_policy_drop(calls->ceiling);
    free(calls->ceiling_fault);
}

bool calls_have_ceiling(const struct calls *calls)
{
    return calls->ceiling || calls->ceiling_fault;
}

bool calls_is_serial(const struct calls *calls, const struct call *call)
{
    return (!calls->observe && policy_tool_is_serial(call->party->policy, call->tool)) ||
           (calls->ceiling && policy_tool_is_serial(calls->ceiling->policy, call->tool));
}

/* Applies the rules that decide how a call waits. call_review() applies the others when it goes. */
static void review_waiting(struct calls *calls)
{
    struct call *call;

    TAILQ_FOREACH(call, &calls->turnstile.waiting, ticket.entry) {
        call->serial = calls_is_serial(calls, call);
        hold_review(call);
    }
}

void calls_set_ceiling(struct calls *calls, bool present, int fd)
{
    struct error error;

    /* Of reloads in quick succession, the first message may have brought the last one's text. */
    if (present && fd < 0 && fd != -EMFILE && calls_have_ceiling(calls))
        return;
    turnstile_stir(&calls->turnstile);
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
    const struct call *call = value;

    if (call->admitted && (call->state == CALL_RUNNING || call->state == CALL_STOPPED))
        cJSON_AddItemToArray(numbers, cJSON_CreateNumber((double)call->number));
    return true;
}

void calls_list_running(struct calls *calls, cJSON *numbers)
{
    table_filter(&calls->by_number, list_if_running, numbers);
}
