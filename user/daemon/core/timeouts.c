#include "daemon/core/timeouts.h"

#include <sys/param.h>

#include "base/clock.h"
#include "daemon/core/job.h"
#include "daemon/core/probe_events.h"

enum {
    RESUME_TIMEOUT_MS = 2000, /* for a gate to repeat what the last daemon did not hear */
};

/* The call's processes may have exited, or it may have been answered under a loan, since the daemon looked.
 */
static void catch_up(const struct call *call)
{
    if (!call->facts.outcome)
        lent_budget_end(call->session);
    probe_events_catch_up(call->session->daemon);
}

static void expire(struct call *call)
{
    struct breach breach = breach_make(LIMIT_TIMEOUT, BREACH_CALL, &call->facts.limits);

    catch_up(call);

    /* Nothing can make an agent stop waiting, so there only processes count. */
    bool running = call->live_jobs || (!call->facts.outcome && !call->session->ops->jobs_are_calls);

    if (!limits_enforce(&call->facts.limits, RESOURCE_TIMEOUT)) {
        if (running)
            session_report_limit(call->session, call, NULL, &breach, LIMIT_ACTION_OBSERVE);
    } else if (running) {
        call_stop(call, NULL, &breach);
    } else {
        job_stop_orphans(call, &breach);
    }
}

static void expire_reply(struct call *call)
{
    struct breach breach = {.limit = LIMIT_TIMEOUT,
                            .level = BREACH_CALL,
                            .resource = RESOURCE_REPLY_TIMEOUT,
                            .max = limits_value(&call->facts.limits, RESOURCE_REPLY_TIMEOUT)};

    catch_up(call);
    /* While its gate is away, the call may have been answered without the daemon's knowledge. */
    if (call->facts.outcome || call->wait_timer || call->session->gate_exit)
        return;
    if (call->session->ops->jobs_are_calls && !call->live_jobs)
        return;
    if (limits_enforce(&call->facts.limits, RESOURCE_REPLY_TIMEOUT))
        call_stop(call, NULL, &breach);
    else
        session_report_limit(call->session, call, NULL, &breach, LIMIT_ACTION_OBSERVE);
}

DEFINE_CALLBACK(on_timeout, expire)
DEFINE_CALLBACK(on_reply_timeout, expire_reply)

static void set_timer(struct call *call, struct event **timer, enum resource resource,
                      event_callback_fn callback)
{
    uint64_t timeout = limits_value(&call->facts.limits, resource);

    if (!*timer && timeout != RESOURCE_UNLIMITED)
        *timer = daemon_timer(call->session->daemon, callback, call);
    if (*timer)
        daemon_set_deadline(*timer, call->timed_from + call->wait.paused_ms,
                            call->wait.paused_since ? RESOURCE_UNLIMITED : timeout);
}

void timeouts_start(struct call *call, int64_t from)
{
    call->timed_from = from;
    timeouts_update(call);
}

void timeouts_update(struct call *call)
{
    if (!call->timed_from)
        return;
    set_timer(call, &call->timeout, RESOURCE_TIMEOUT, on_timeout);
    set_timer(call, &call->reply_timeout, RESOURCE_REPLY_TIMEOUT, on_reply_timeout);
}

void timeouts_resume(struct session *session)
{
    struct call *call;

    TAILQ_FOREACH(call, &session->in_flight, link) {
        int64_t from = call->facts.started + call->wait.paused_ms;
        uint64_t earliest = (uint64_t)(clock_monotonic() - from) + RESUME_TIMEOUT_MS;

        if (call->reply_timeout && !call->wait.paused_since)
            daemon_set_deadline(call->reply_timeout, from,
                                MAX(limits_value(&call->facts.limits, RESOURCE_REPLY_TIMEOUT), earliest));
    }
}

void timeouts_report_from_gate(const struct session *session, enum resource resource, uint64_t max_ms,
                               bool observed)
{
    struct breach breach = {
        .limit = LIMIT_TIMEOUT, .level = BREACH_SESSION, .resource = resource, .max = max_ms};

    if (session->phase == SESSION_OPEN)
        session_report_limit(session, NULL, NULL, &breach,
                             observed ? LIMIT_ACTION_OBSERVE : LIMIT_ACTION_KILL);
}
