#include "daemon/restart/drain_report.h"

#include "daemon/conn/connection.h"
#include "daemon/restart/drain.h"

#define UPGRADED "the daemon was upgraded, and cannot fence new calls of a session that began before that"

struct drain_place drain_locate(const struct drain *drain, uint32_t index)
{
    struct drain_place place = {0};
    uint32_t call = BUDGET_NONE;
    struct budget budget;

    for (int depth = 0; depth < BUDGET_MAX_DEPTH && old_probe_budget(drain->probe, index, &budget); depth++) {
        place.ending |= budget.ending != 0;
        if (!place.session) {
            call = budget.kind == BUDGET_CALL ? index : call;
            place.shared |= budget.kind == BUDGET_SHARED;
            place.is_by_rule |= budget.kind == BUDGET_SESSION && budget.session.fenced_as;
            place.session = drain->sessions[index];
        }
        index = word_index(budget.use[METER_PROCESSES]);
    }
    place.shared &= place.session != NULL;
    for (size_t i = 0; call != BUDGET_NONE && place.session && i < place.session->call_count; i++) {
        if (place.session->calls[i].index == call)
            place.call = &place.session->calls[i];
    }
    return place;
}

/* The number is the old probe's own, since the ceiling may have changed with the daemon. */
static struct breach breach_of(const struct budget *budget, int limit)
{
    struct limits unlimited = limits_unlimited();
    enum breach_level level = budget->kind == BUDGET_KIND_HOST   ? BREACH_HOST
                              : budget->kind == BUDGET_USER      ? BREACH_USER
                              : budget->kind == BUDGET_SESSION   ? BREACH_SESSION
                              : budget->kind == BUDGET_CONTAINER ? BREACH_SANDBOX
                                                                 : BREACH_CALL;
    struct breach breach = breach_make(limit, level, &unlimited);
    uint64_t max = budget->limits.max[limit < LIMIT_SETTABLE ? limit : LIMIT_PROCESSES];

    if (max != BUDGET_UNLIMITED && limit != LIMIT_DISK_WRITES)
        breach.max = limit == LIMIT_MEMORY ? max * (uint64_t)getpagesize() : max;
    return breach;
}

static void report_stop(const struct drain *drain, const struct drain_place *place, struct budget budget)
{
    int limit = (int)budget.ending - 1;

    if (budget.kind == BUDGET_JOB)
        (void)old_probe_budget(drain->probe, budget.job.limit_budget, &budget);

    struct breach breach = breach_of(&budget, limit);

    if (place->call) {
        call_stop(place->call->call, NULL, &breach);
        return;
    }
    session_report_limit(place->session->session, NULL, NULL, &breach, LIMIT_ACTION_KILL);
    session_note(place->session->session,
                 breach_stop_text(&breach, "a job of this session", CULPRIT_UNKNOWN));
}

static void report_survived(const struct drain_place *place, const struct budget *budget, int limit,
                            bool again)
{
    struct call *call = place->call ? place->call->call : NULL;
    struct breach breach = breach_of(budget, limit);
    bool observed = budget->limits.observed & 1U << limit;

    /* These refuse nothing. The job that one of them ends is reported by itself. */
    if (!observed && (limit == LIMIT_MEMORY || limit == LIMIT_CPU_TIME))
        return;
    if (!again)
        session_report_limit(place->session->session, call, NULL, &breach,
                             observed ? LIMIT_ACTION_OBSERVE : LIMIT_ACTION_REFUSE);
    /* An agent's notes go to a terminal at once, so there a repeat would only be noise. */
    if (observed || (again && place->session->session->ops->tell))
        return;
    if (call)
        call_note(call, breach_refusal_text(&breach, call->facts.tool));
    else
        session_note(place->session->session, breach_refusal_text(&breach, "the server"));
}

static void report_budget(const struct drain *drain, const struct drain_place *place,
                          const struct budget *budget, uint32_t fresh, uint32_t again)
{
    for (int limit = 0; place->session && limit < LIMIT_COUNT; limit++) {
        if (fresh & 1U << limit && budget->ending == (uint32_t)limit + 1)
            report_stop(drain, place, *budget);
        else if ((fresh | again) & 1U << limit)
            report_survived(place, budget, limit, !(fresh & 1U << limit));
    }
}

void drain_report(struct drain *drain)
{
    struct budget budget;

    for (uint32_t index = BUDGET_HOST; index < old_probe_slots(drain->probe); index++) {
        if (!old_probe_budget(drain->probe, index, &budget) || budget.kind == BUDGET_SHARED)
            continue;

        uint32_t fatal = budget.ending && budget.ending <= LIMIT_COUNT ? 1U << (budget.ending - 1) : 0;
        uint32_t fresh = (budget.hit | fatal) & ~drain->reported[index];
        /* A shared limit can refuse one call after another, so its bit is cleared to show the next refusal.
         */
        uint32_t again = budget.kind >= BUDGET_SESSION ? budget.hit & ~budget.limits.observed : 0;
        const struct session *session;

        if (!fresh && !again)
            continue;
        old_probe_clear_hit(drain->probe, index, again);
        drain->reported[index] |= fresh;

        struct drain_place place = drain_locate(drain, index);

        report_budget(drain, &place, &budget, fresh, again);
        /* The host's limit may have refused a fork of any session, and a user's limit of any of theirs. */
        TAILQ_FOREACH(session, &drain->daemon->sessions, link) {
            bool is_above =
                index == BUDGET_HOST || (budget.kind == BUDGET_USER && budget.user.uid == session->user->uid);

            if (is_above && drained_of(session) && drained_of(session)->drain == drain)
                report_budget(drain, &(struct drain_place){.session = drained_of(session)}, &budget, fresh,
                              again);
        }
    }
}

static bool limits_cpu_time(const struct limits *limits)
{
    return limits_value(limits, RESOURCE_CPU_TIME) != RESOURCE_UNLIMITED;
}

void drain_announce(struct session *session)
{
    const struct drained *drained = drained_of(session);

    if (!drained)
        return;
    if (session->ops->jobs_are_calls)
        session->ops->tell(
            session, NULL,
            "forkfence: the daemon was upgraded. This agent's new commands are not logged, and "
            "may have the policy's loosest limits. Not enforced: timeout, " DRAIN_UNENFORCED
            ". Restart the agent.");
    else
        session_notice(session,
                       UPGRADED ": restart the server once its calls have finished; not enforced until "
                                "then: " DRAIN_UNENFORCED);
    for (size_t i = 0; !session->ops->jobs_are_calls && i < drained->call_count; i++) {
        struct call *call = drained->calls[i].call;

        if (limits_cpu_time(&call->facts.limits) || limits_cpu_time(&session->limits))
            call_note(call, memory_format("forkfence: the daemon was upgraded while %s ran, and no longer "
                                          "enforces its cpu_time.",
                                          call->facts.tool));
    }
}

char *drain_refusal(struct session *session)
{
    CLEANUP(notes_release) struct notes notes = {0};
    struct buffer text = {0};

    if (!drained_of(session))
        return NULL;
    drain_review(session);
    buffer_add_text(&text, UPGRADED ". Retrying will not help: ask the user to restart this MCP server.");
    session_take_notes(&session->own_client, &notes);
    for (size_t i = 0; i < notes.count; i++)
        buffer_add_format(&text, "\n%s", notes.texts[i]);
    return buffer_take(&text);
}
