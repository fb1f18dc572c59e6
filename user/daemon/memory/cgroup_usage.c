#include "daemon/memory/cgroup_usage.h"

#include <sys/param.h>

#include "daemon/cgroups/call_cgroup.h"
#include "daemon/cgroups/mover.h"
#include "daemon/core/call_limits.h"
#include "daemon/memory/measured_limit.h"

enum {
    FEW_FILES = 1 << 20, /* bytes that an innocent call may hold in tmpfs */
};

struct holding {
    int64_t pages;
    int64_t files; /* bytes */
};

/* Measures a group, and marks its budget. Zero if there is no such group. */
static struct holding weigh(const struct session *session, struct group group, struct budget *budget)
{
    struct cgroup_memory memory;

    if (!budget || !sorter_has_groups(session) || group_is_server(&group))
        return (struct holding){0};

    CLEANUP(freep) char *path = memory_format("%s/%s", session->placement.path, group.name);

    if (cgroup_read_memory(path, &memory) < 0)
        return (struct holding){0};

    /* The probe also knows what was allocated before the move. */
    int64_t metered = budget_use(budget, METER_MEMORY) * getpagesize();
    int64_t bytes = MAX(memory.private, metered) + memory.files;

    /* Otherwise a call that fills the kernel's memory would crawl at the brake for ever. */
    if ((uint64_t)(memory.private + memory.files + memory.kernel) >= group.limits.brake)
        bytes += memory.kernel;
    excess_mark(budget, bytes / getpagesize());
    return (struct holding){bytes / getpagesize(), memory.files};
}

static struct budget *budget_of(const struct job *job)
{
    return job->call ? job->call->budget : job->budget;
}

static struct holding weigh_job(const struct job *job)
{
    return job->live ? weigh(job->session, group_of_job(job), budget_of(job)) : (struct holding){0};
}

/* Files outlive their call, and no process's end frees them. So when they take a session over its limit,
 * the call to stop is the one that is adding most to them, and any other may still delete them. */
static bool files_overflow(const struct session *session, struct breach *breach)
{
    struct cgroup_memory memory;

    *breach = breach_make(LIMIT_MEMORY, BREACH_SESSION, &session->allowance);
    return allowance_enforces(&session->allowance, RESOURCE_MEMORY) &&
           cgroup_read_memory(session->placement.path, &memory) == 0 &&
           excess_over(session->budget,
                       budget_use(session->budget, METER_MEMORY) + memory.files / getpagesize());
}

static void tally_add(const struct probe *probe, int64_t *tally, const struct budget *budget, int64_t pages)
{
    int64_t extra = pages - budget_use(budget, METER_MEMORY);

    for (int depth = 0; budget && depth < BUDGET_MAX_DEPTH; depth++, budget = budget_parent(probe, budget)) {
        int64_t *sum = &tally[budget_index(probe, budget)];

        *sum = (*sum ?: budget_use(budget, METER_MEMORY)) + extra;
    }
}

static void review_session(struct session *session, int64_t *tally)
{
    const struct probe *probe = session->daemon->probe;
    struct job *writer = NULL;
    int64_t most = FEW_FILES;
    struct breach breach;
    struct job *job;

    TAILQ_FOREACH(job, &session->jobs, link) {
        struct holding holding =
            tally[budget_index(probe, budget_of(job))] ? (struct holding){0} : weigh_job(job);

        if (!holding.pages)
            continue;
        tally_add(probe, tally, budget_of(job), holding.pages);
        review_job(job);
        if (holding.files > most) {
            most = holding.files;
            writer = job;
        }
    }
    /* If the live calls are too much by themselves, the largest of them ends as usual. */
    if (writer && !excess_over(session->budget, tally[budget_index(probe, session->budget)]) &&
        files_overflow(session, &breach))
        job_stop(writer, &breach);
}

void holding_review(struct daemon *daemon)
{
    if (!daemon->placer->worker)
        return;

    CLEANUP(freep) int64_t *tally = memory_new(daemon->probe->slots, sizeof(int64_t));
    struct session *session;

    TAILQ_FOREACH(session, &daemon->sessions, link)
        review_session(session, tally);
    excess_relieve(daemon, tally);
}

void holding_review_call(struct call *call)
{
    struct session *session = call->session;
    struct breach breach;
    const struct job *job;

    if (!sorter_has_groups(session))
        return;

    int64_t files = weigh(session, group_of_call(call), call->budget).files;

    review_call(call);
    if (files <= FEW_FILES || !files_overflow(session, &breach))
        return;
    TAILQ_FOREACH(job, &session->jobs, link) {
        if (job->call != call && weigh_job(job).pages * getpagesize() > files)
            return;
    }
    call_stop(call, &breach);
}

void holding_mark_job(struct job *job)
{
    (void)weigh_job(job);
}
