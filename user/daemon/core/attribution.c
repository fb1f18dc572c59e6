#include "daemon/core/attribution.h"

#include <assert.h>

#include "base/text.h"
#include "daemon/core/budget_limits.h"
#include "daemon/core/new_job_target.h"
#include "daemon/core/spawn_timing.h"
#include "daemon/rules/attribution.h"

/* Takes over the array. The calls are not freed while they are candidates. */
static void set_candidates(struct job *job, struct call_facts **candidates, size_t count)
{
    assert(!job->candidates);
    job->candidates = candidates;
    job->candidate_count = count;
    for (size_t i = 0; i < count; i++)
        call_of(candidates[i])->candidacies++;
}

static void find_candidates(struct job *job)
{
    struct session_calls calls = call_lists(job->session);
    size_t count;
    struct call_facts **candidates = attribution_find_candidates(&calls, job->budget->job.epoch, &count);

    set_candidates(job, candidates, count);
}

void attribution_drop_candidates(struct job *job)
{
    bool shared = job->evidence == EVIDENCE_SHARED && job->candidate_count;

    spawn_timing_set_owner(&job->turn, NULL);
    for (size_t i = 0; i < job->candidate_count; i++) {
        call_of(job->candidates[i])->candidacies--;
        job->candidates[i]->shares -= shared;
    }
    free(TAKE(job->candidates));
    job->candidate_count = 0;
    if (shared)
        new_job_resize_pool(job->session);
}

bool attribution_is_orphan(const struct job *job)
{
    struct job_facts facts = job_facts(job);

    return job->live && attribution_orphans(&facts);
}

void attribution_make_helper(struct job *job, struct limits limits)
{
    SHARED_STORE(job->budget->job.is_server, false);
    SHARED_STORE(job->budget->job.part, PART_NONE);
    job->budget->job.helper = true;
    job->budget->job.decided = true;
    job->fallback_limits = limits;
    job_assign(job, NULL, EVIDENCE_SERVER);
    attribution_drop_candidates(job);
}

static void make_shared(struct job *job)
{
    struct limits loosest = job_limits(job);

    log_debug("job %u: shared by %zu calls", job->serial, job->candidate_count);
    job->evidence = EVIDENCE_SHARED;
    job->budget->job.evidence = EVIDENCE_SHARED;
    for (size_t i = 0; i < job->candidate_count; i++)
        job->candidates[i]->shares++;
    budget_apply_limits(job->session->daemon->probe, job->budget, &loosest);
    new_job_resize_pool(job->session);
    if (attribution_is_orphan(job))
        job_end(job);
}

/* An external job, such as a container, is attributed as the job that asked for it is. */
static void inherit(struct job *job, const struct job *origin)
{
    job->budget->job.decided = true;
    job->fallback_limits = origin->fallback_limits;
    job->budget->job.part = job_has_own_limits(origin) ? PART_COMMAND : PART_NONE;
    job->turn.learned = true; /* the server did not fork it */
    if (origin->call || !origin->candidate_count) {
        job_assign(job, origin->call, origin->evidence);
        return;
    }

    struct call_facts **candidates = memory_new(origin->candidate_count, sizeof(struct call_facts *));

    for (size_t i = 0; i < origin->candidate_count; i++)
        candidates[i] = origin->candidates[i];
    set_candidates(job, candidates, origin->candidate_count);
    make_shared(job);
    spawn_timing_set_owner(&job->turn, origin->turn.call);
}

/* Whether it is a job that one of the session's announced calls can have started. */
static bool may_belong_to_call(const struct job *job)
{
    const struct session_ops *ops = job->session->ops;

    return !job->budget->job.is_server && !job->budget->job.preexisting &&
           (!ops->jobs_are_calls || ops->may_serve_call(job));
}

void attribution_at_fork(struct job *job)
{
    const struct job *origin = job->session->daemon->jobs[job->budget->job.origin];
    const struct session_ops *ops = job->session->ops;

    if (ops->job_forked && ops->job_forked(job))
        return;
    /* A helper that started with the server may fork before it is recognised. */
    if (origin && origin->budget->job.helper && !origin->budget->job.is_server &&
        origin->session == job->session) {
        attribution_make_helper(job, origin->fallback_limits);
        return;
    }
    if (job->is_external && origin && !origin->budget->job.is_server && origin->session == job->session) {
        inherit(job, origin);
        return;
    }
    if (may_belong_to_call(job))
        find_candidates(job);

    enum evidence evidence = attribution_evidence_at_fork(job->candidate_count);

    if (evidence != EVIDENCE_SHARED)
        job_assign(job, evidence == EVIDENCE_ALONE ? call_of(job->candidates[0]) : NULL, evidence);
    /* A job is also shared if its one candidate could get no budget. */
    if (job->candidate_count && !job->call)
        make_shared(job);
    turn_at_fork(job);
}

void attribution_restore(struct job *job)
{
    struct session *session = job->session;
    const struct call_list *lists[] = {&session->in_flight, &session->kept_for_jobs};
    const struct budget *parent = budget_parent(session->daemon->probe, job->budget);
    struct call *call;

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        TAILQ_FOREACH(call, lists[i], link) {
            if (call->budget == parent)
                job_assign(job, call,
                           job->budget->job.evidence == EVIDENCE_MATCH ? EVIDENCE_MATCH : EVIDENCE_ALONE);
        }
    }
    if (parent == session->pool)
        find_candidates(job);
    if (job->candidate_count)
        make_shared(job);
    else if (parent == session->budget && !job->budget->job.exempt)
        job_assign(job, NULL, EVIDENCE_SERVER);
}

static struct call *match_job(struct job *job, const char *line, size_t length)
{
    struct job_facts facts = job_facts(job);
    struct session_calls calls = call_lists(job->session);
    struct exec_facts exec = {line, length, &job->exec_env};
    struct call_facts *found = attribution_match(&facts, &calls, &exec, &job->session->inherited_env);

    return found ? call_of(found) : NULL;
}

static bool is_users_helper(struct session *session, const char *line, size_t length)
{
    int r = helper_patterns_match(&session->helpers, line, length);

    if (r < 0) {
        session_notice(session,
                       "the policy's helpers take too long to match, and no longer apply: simplify them");
        helper_patterns_release(&session->helpers);
    }
    return r > 0;
}

static void decide(struct job *job, const char *line, size_t length)
{
    const struct ceiling *ceiling = session_ceiling(job->session);

    if (ceiling_is_helper(ceiling, line, length)) {
        job->budget->job.exempt = true;
        attribution_make_helper(job, limits_unlimited());
        return;
    }
    if (is_users_helper(job->session, line, length)) {
        attribution_make_helper(job,
                                ceiling_fallback_limits(ceiling, job->call ? job->call->facts.tool : NULL));
        return;
    }

    struct call *call = may_belong_to_call(job) ? match_job(job, line, length) : NULL;

    if (!call)
        return;
    job_assign(job, call, EVIDENCE_MATCH);
    job->budget->job.decided = job->call == call;
    if (job->budget->job.decided)
        attribution_drop_candidates(job);
}

void attribution_at_exec(struct job *job, const char *argv, size_t length)
{
    if (job->budget->job.decided)
        return;

    CLEANUP(freep) char *line = memory_copy_n(argv, length);

    decide(job, line, text_join_words(line, length));
}

void attribution_after_exec(struct job *job)
{
    /* The server's own variables and directory tell nothing about the jobs that inherit them. */
    if (job->budget->job.is_server)
        exec_env_sift(&job->exec_env, &job->session->inherited_env, NULL, 0, NULL);
    exec_env_release(&job->exec_env);
    turn_learn(job);
}
