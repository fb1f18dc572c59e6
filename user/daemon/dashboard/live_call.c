#include "daemon/dashboard/live_call.h"

#include <sys/param.h>

#include "base/text.h"
#include "daemon/core/disk_usage.h"

struct usage_sample live_call_level(const struct budget *budget)
{
    if (!budget)
        return (struct usage_sample){0};
    return (struct usage_sample){(uint32_t)MAX(0, budget_use(budget, METER_PROCESSES)),
                                 (uint32_t)MAX(0, budget_use(budget, METER_MEMORY))};
}

static uint32_t peak_of(const struct recent_call *entry, const struct call *call, enum meter meter)
{
    uint32_t known = meter == METER_MEMORY ? entry->peak.pages : entry->peak.processes;

    return MAX(known, MAX(call->budget ? call->budget->peak[meter] : 0, call->facts.turn.peak[meter]));
}

static const char *state_of(const struct call *call)
{
    if (call->facts.stopped)
        return "stopped";
    if (call->wait.paused_since)
        return "paused";
    return call->facts.outcome ? "answered" : "running";
}

void live_call_read(struct recent_call *entry, const struct call *call)
{
    entry->state = state_of(call);
    entry->room_wait_ms = call_waited_ms(call);
    free(entry->waited_for);
    entry->waited_for = text_copy_fitting(call->wait.cause, RECENT_LONGEST_TEXT);
    entry->admitted = call->facts.started;
    entry->fenced = call->session->budget;
    binding_limits_read(&entry->limits, call->session, call->facts.tool, &call->facts.limits);
    entry->level = live_call_level(call->budget);
    entry->peak =
        (struct usage_sample){peak_of(entry, call, METER_PROCESSES), peak_of(entry, call, METER_MEMORY)};
    entry->cpu_ms =
        ((call->budget ? budget_use(call->budget, METER_CPU) : call->cpu_used) + call->facts.turn.cpu_used) /
        1000;
    entry->disk_write_bytes = call_disk_writes(call);
    if (!entry->stopped)
        entry->stopped = text_copy_fitting(call->facts.stopped, RECENT_LONGEST_STOP);
}

const struct call *live_call_find(const struct session *session, const char *id)
{
    const struct call *call;

    TAILQ_FOREACH(call, &session->unlogged, unlogged_link) {
        if (text_equal(call->id, id))
            return call;
    }
    TAILQ_FOREACH(call, &session->in_flight, link) {
        if (text_equal(call->id, id))
            break;
    }
    return call;
}
