#include "daemon/core/call_wait.h"

#include "base/clock.h"
#include "daemon/core/timeouts.h"

enum {
    SHORTEST_TOLD_MS = 100,
};

int64_t call_paused_ms(const struct call *call)
{
    return call->wait.paused_ms + (call->wait.paused_since ? clock_monotonic() - call->wait.paused_since : 0);
}

int64_t call_waited_ms(const struct call *call)
{
    return call->wait.held_ms + call_paused_ms(call);
}

static void set_cause(struct call *call, const char *cause)
{
    free(call->wait.cause);
    call->wait.cause = cause ? memory_copy(cause) : NULL;
}

void call_was_held(struct call *call, int64_t held_ms, const char *cause)
{
    call->wait.held_ms = held_ms;
    set_cause(call, cause);
    (void)call_save(call);
}

void call_begin_pause(struct call *call, const char *cause)
{
    set_cause(call, cause);
    if (call->wait.paused_since)
        return;
    call->wait.paused_since = clock_monotonic();
    timeouts_update(call);
    (void)call_save(call);
}

void call_end_pause(struct call *call)
{
    if (!call->wait.paused_since)
        return;
    call->wait.paused_ms = call_paused_ms(call);
    call->wait.paused_since = 0;
    timeouts_update(call);
    (void)call_save(call);
}

void call_tell_wait(struct call *call)
{
    int64_t waited_ms = call_waited_ms(call);

    if (waited_ms >= SHORTEST_TOLD_MS)
        call_note(call,
                  memory_format("forkfence: %s waited %.1f s for %s.", call->facts.tool,
                                (double)waited_ms / 1000, call->wait.cause ?: "room under a shared limit"));
}
