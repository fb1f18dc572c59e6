#include "gate/calls/room.h"

#include <inttypes.h>

#include "base/callback.h"
#include "base/clock.h"
#include "gate/calls/reload.h"

enum {
    RETRY_MS = 1000,
};

void room_wait_retry(struct gate_call *call)
{
    if (!call || call->state != CALL_AWAITING_ROOM)
        return;
    call->state = CALL_QUEUED;
    call_queue_recheck(&call->calls->queue);
}

DEFINE_CALLBACK(on_timer, room_wait_retry)

void room_wait_begin(struct gate_call *call, const char *text)
{
    bool is_kept = call->waited;

    log_debug("call %" PRId64 ": waits for room", call->number);
    call->state = CALL_AWAITING_ROOM;
    call->waited = true;
    call->room.since = call->room.since ?: clock_monotonic();
    call->room.timer = timer_new(call->calls->queue.base, on_timer, call);
    /* The session has begun to close since the daemon was asked. */
    if (!link_is_up(call->calls->link)) {
        call_queue_refuse_at_end(call);
        return;
    }
    /* A call that has come from the queue gets its place back, even if others have filled the queue. */
    if (!is_kept && call_queue_is_full_for(call)) {
        call_queue_refuse_as_full(call);
        return;
    }
    if (!is_kept)
        buffer_add(&call->arguments, call->borrowed_arguments.start, call->borrowed_arguments.length);
    match_args_read((struct json){call->arguments.data, call->arguments.length}, &call->words);
    call_queue_put_back(call);
    evtimer_add(call->room.timer, CLOCK_DELAY(RETRY_MS));
    /* A reload may have come while the call was out of the queue. */
    if (call_follow_policy(call))
        gate_call_tell_wait(call, text);
}

int64_t room_wait_end(struct gate_call *call)
{
    event_release(TAKE(call->room.timer));
    return call->room.since ? clock_monotonic() - call->room.since : 0;
}

void room_wait_withdraw(struct gate_call *call)
{
    if (!call->room.timer)
        return;
    event_free(TAKE(call->room.timer));
    gate_call_forget(call, "cancelled");
}
