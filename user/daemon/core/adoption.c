#include "daemon/core/adoption.h"

#include "daemon/core/job.h"
#include "daemon/core/probe_events.h"
#include "daemon/core/session_end.h"
#include "daemon/core/timeouts.h"

struct session *adopt_session(struct daemon *daemon, const struct saved_session *saved)
{
    struct session *session = session_new(daemon, saved->id, saved->uid);

    session_set_names(session, saved->name, saved->grant, NULL);
    session_set_pod(session, saved->pod);
    credentials_from_pid(&session->gate, saved->uid, saved->gate_pid, saved->gate_start_time);
    session->budget = saved->budget;
    session->pool = saved->pool;
    session->fenced_as = saved->budget->session.fenced_as;
    session_join_user(session);
    session->epoch = (uint32_t)word_value(saved->budget->session.new_job_target);
    session->began = saved->began;
    session->output = saved->output;
    session->wanted = saved->wanted;
    session->stated = saved->stated;
    session->observe = saved->observe;
    session->own_client.notes = saved->notes;
    session->started = saved->started;
    /* A session that was ending goes on as if its gate had died. */
    if (saved->ending)
        credentials_release(&session->gate);
    session->was_ending = saved->ending;
    if (saved->closed)
        session->phase = SESSION_CLOSED;
    return session;
}

void adopt_call(struct session *session, const struct saved_call *saved)
{
    struct call *call = call_new(session, saved->number, saved->tool);
    uint32_t epoch = saved->outcome ? saved->last_epoch : saved->first_epoch;
    struct error error;

    call->saved = true;
    session->user->saved_calls++;
    call->client = saved->client;
    call->budget = saved->budget;
    call->facts.limits = saved->limits;
    call->facts.first_epoch = saved->first_epoch;
    call->facts.last_epoch = saved->last_epoch;
    call->facts.started = saved->started;
    call->facts.stopped = saved->stopped ? memory_copy(saved->stopped) : NULL;
    call->notes = saved->notes;
    call->facts.outcome = saved->outcome ? call_outcome(saved->outcome) : NULL;
    call->facts.ended = saved->ended;
    call->facts.is_command |= saved->is_command;
    call->logged = saved->logged;
    call->reported = saved->reported;
    call->wait = saved->wait;
    if ((int32_t)(epoch - session->epoch) > 0)
        session->epoch = epoch;
    if (session_require(session, &call->facts.limits, &error) < 0)
        log_notice("%s", error.text);
    call_enlist(call);
}

/* The earlier daemon may have died between creating a budget and saving the session or call that owns it. */
static void free_unowned_budgets(struct daemon *daemon)
{
    struct probe *probe = daemon->probe;
    CLEANUP(freep) bool *owned = memory_new(probe->slots, sizeof(bool));
    const struct session *session;

    TAILQ_FOREACH(session, &daemon->sessions, link) {
        owned[budget_index(probe, session->budget)] = true;
        owned[budget_index(probe, session->pool)] = true;
        SESSION_FOREACH_CALL(call, session)
            owned[budget_index(probe, call->budget)] = true;
    }
    for (uint32_t index = BUDGET_HOST + 1; index < budget_slots_used(probe); index++) {
        struct budget *budget = budget_at(probe, index);

        /* A container's budget is freed with the last job that holds it, and a user's never. */
        if (budget->kind == BUDGET_CONTAINER || budget->kind == BUDGET_USER || budget->kind == BUDGET_FREE)
            continue;

        uint32_t owner = budget->kind == BUDGET_JOB ? budget->job.session : index;
        const struct budget *above = budget_at(probe, owner);

        /* The probe may be beginning a session for a rule at this moment. */
        if (above && above->kind == BUDGET_SESSION && above->session.fenced_as)
            continue;
        if (!owned[owner] && !budget_running(budget))
            budget_free(probe, budget);
    }
}

static void find_outer_job(struct session *session)
{
    struct daemon *daemon = session->daemon;
    struct budget *parent = budget_parent(daemon->probe, session->budget);

    session->outer = parent ? job_get(daemon, budget_index(daemon->probe, parent), parent->serial) : NULL;
    if (session->outer)
        session->outer->inner_sessions++;
}

void adopt_jobs(struct daemon *daemon)
{
    struct session *session;

    TAILQ_FOREACH(session, &daemon->sessions, link)
        session_apply_limits(session);
    TAILQ_FOREACH(session, &daemon->sessions, link)
        find_outer_job(session);
    probe_events_sweep(daemon);
    free_unowned_budgets(daemon);
}

DEFINE_CALLBACK(on_gate_exit, session_end_lose_gate)

void adoption_await_gate(struct session *session)
{
    if (session->fenced_as) {
        if (session->was_ending)
            session_terminate(session);
        session_touch(session);
        return;
    }
    if (session->gate.pidfd < 0) {
        session_end_lose_gate(session);
        session_touch(session);
        return;
    }
    session->gate_exit =
        event_new(session->daemon->base, session->gate.pidfd, EV_READ, on_gate_exit, session);
    event_add(session->gate_exit, NULL);
}

struct session *adoption_claim(struct daemon *daemon, const char *id, const struct credentials *gate)
{
    struct session *session = daemon_find_session(daemon, id);

    if (!session || !session->gate_exit || session->phase != SESSION_OPEN ||
        !credentials_is(gate, &session->gate))
        return NULL;
    event_free(TAKE(session->gate_exit));
    credentials_release(&session->gate);
    return session;
}

void adoption_reconcile(struct session *session, const int64_t *numbers, size_t count)
{
    struct call *call;

    TAILQ_FOREACH(call, &session->in_flight, link) {
        size_t i = 0;

        while (i < count && numbers[i] != call->number)
            i++;
        if (i == count)
            call_expect_no_answer(call);
        else if (call->facts.stopped)
            PUBLISH(session->daemon, call_stopped, call);
    }
    timeouts_resume(session);
}
