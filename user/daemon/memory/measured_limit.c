#include "daemon/memory/measured_limit.h"

#include "daemon/core/shared_limits.h"

bool excess_over(const struct budget *budget, int64_t pages)
{
    uint32_t reported = SHARED_LOAD(budget->hit) & budget->limits.observed;

    return pages > budget->limits.max[LIMIT_MEMORY] && !(reported & 1U << LIMIT_MEMORY) &&
           !SHARED_LOAD(budget->ending);
}

void excess_mark(struct budget *budget, int64_t pages)
{
    if (pages > budget->peak[METER_MEMORY])
        budget->peak[METER_MEMORY] = (uint32_t)pages;
    if (!excess_over(budget, pages))
        return;
    if (!(budget->limits.observed & 1U << LIMIT_MEMORY))
        __sync_bool_compare_and_swap(&budget->ending, 0, LIMIT_MEMORY + 1);
    __sync_fetch_and_or(&budget->hit, 1U << LIMIT_MEMORY);
}

static void relieve(struct session *witness, const struct budget *budget, const int64_t *tally)
{
    if (budget && excess_over(budget, tally[budget_index(witness->daemon->probe, budget)]))
        pressure_relieve_memory(witness, budget, tally);
}

static void relieve_sandboxes(const struct session *session, const int64_t *tally)
{
    struct job *job;

    TAILQ_FOREACH(job, &session->jobs, link) {
        uint32_t index = job->budget->job.sandbox;

        if (job->budget->job.role == ROLE_CONTAINER && index != BUDGET_NONE &&
            excess_over(budget_at(session->daemon->probe, index), tally[index]))
            pressure_relieve_sandbox_memory(job, tally);
    }
}

void excess_relieve(struct daemon *daemon, const int64_t *tally)
{
    struct session *session;

    TAILQ_FOREACH(session, &daemon->sessions, link) {
        relieve_sandboxes(session, tally);
        relieve(session, session->pool, tally);
        relieve(session, session->budget, tally);
    }
    if (!TAILQ_EMPTY(&daemon->sessions))
        relieve(TAILQ_FIRST(&daemon->sessions), budget_at(daemon->probe, BUDGET_HOST), tally);
}
