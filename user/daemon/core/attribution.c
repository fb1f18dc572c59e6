#include "daemon/core/attribution.h"

#include "base/text.h"
#include "daemon/core/new_job_target.h"

static bool was_in_flight(const struct call *call, uint32_t epoch)
{
    return (int32_t)(epoch - call->first_epoch) >= 0 &&
           (!call->outcome || (int32_t)(call->last_epoch - epoch) > 0);
}

static void find_candidates(struct job *job)
{
    struct session *session = job->session;
    const struct call_list *lists[] = {&session->kept_for_jobs, &session->recent, &session->in_flight};
    struct call *call;

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        TAILQ_FOREACH(call, lists[i], link) {
            if (!was_in_flight(call, job->budget->job.epoch))
                continue;
            job->candidates = memory_resize(job->candidates, job->candidate_count + 1, sizeof(struct call *));
            job->candidates[job->candidate_count++] = call;
            call->candidacies++;
        }
    }
}

bool attribution_is_orphan(const struct job *job)
{
    for (size_t i = 0; i < job->candidate_count; i++) {
        if (!job->candidates[i]->ended)
            return false;
    }
    return job->live && job->evidence == EVIDENCE_SHARED;
}

void attribution_make_helper(struct job *job, struct limits limits)
{
    SHARED_STORE(job->budget->job.is_server, false);
    job->budget->job.helper = true;
    job->budget->job.decided = true;
    job->fallback_limits = limits;
    job_assign(job, NULL, EVIDENCE_SERVER);
    job_drop_candidates(job);
}

static void make_shared(struct job *job)
{
    struct limits loosest = job_limits(job);
    struct budget_limits limits = limits_for_probe(&loosest);

    job->evidence = EVIDENCE_SHARED;
    job->budget->job.evidence = EVIDENCE_SHARED;
    for (size_t i = 0; i < job->candidate_count; i++)
        job->candidates[i]->shares++;
    budget_set_limits(job->budget, &limits);
    new_job_resize_pool(job->session);
    if (attribution_is_orphan(job))
        job_end(job);
}

/* A container goes where the job that asked for it went. */
static void inherit(struct job *job, const struct job *origin)
{
    job->budget->job.decided = true;
    job->fallback_limits = origin->fallback_limits;
    job->turn.learned = true; /* the server did not fork it */
    if (origin->call || !origin->candidate_count) {
        job_assign(job, origin->call, origin->evidence);
        return;
    }
    job->candidates = memory_new(origin->candidate_count, sizeof(struct call *));
    for (; job->candidate_count < origin->candidate_count; job->candidate_count++) {
        job->candidates[job->candidate_count] = origin->candidates[job->candidate_count];
        job->candidates[job->candidate_count]->candidacies++;
    }
    make_shared(job);
    turn_grant(job, origin->turn.call);
}

void attribution_at_fork(struct job *job)
{
    const struct job *origin = job->session->daemon->jobs[job->budget->job.origin];

    /* A helper that started with the server may fork before it is recognised. */
    if (origin && origin->budget->job.helper && origin->session == job->session) {
        attribution_make_helper(job, origin->fallback_limits);
        return;
    }
    if (job->is_external && origin && !origin->budget->job.is_server && origin->session == job->session) {
        inherit(job, origin);
        return;
    }
    if (!job->budget->job.is_server && !job->budget->job.preexisting && !job->session->ops->jobs_are_calls)
        find_candidates(job);
    if (job->candidate_count == 1)
        job_assign(job, job->candidates[0], EVIDENCE_ALONE);
    if (job->candidate_count && !job->call)
        make_shared(job);
    if (!job->candidate_count)
        job_assign(job, NULL, EVIDENCE_SERVER);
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

static bool shares_tool_with_candidates(const struct call *call, const struct job *job)
{
    for (size_t i = 0; i < job->candidate_count; i++) {
        if (!text_equal(job->candidates[i]->tool, call->tool))
            return false;
    }
    return true;
}

/* Whether an answered call's argument may take a job from the calls in flight. A call often uses a name that
 * an earlier one was given, as a build runs the script that was just written, so the argument is not enough.
 */
static bool outranks_candidates(const struct call *call, const struct job *job)
{
    if (shares_tool_with_candidates(call, job))
        return !call->turn.owned_job;

    struct limits present = job_limits(job);

    /* The job may still be theirs, and so must not get limits that could kill it. */
    return turn_may_outrank(call) && !limits_stricter(&call->limits, &present);
}

static bool may_spawn_late(const struct call *call, const struct job *job)
{
    int64_t born = (int64_t)(job->budget->job.born / 1000000);

    if ((int32_t)(job->budget->job.epoch - call->last_epoch) < 0 || born - call->answered > CALL_MATCH_WINDOW)
        return false;
    /* A match would kill the job, so a call in flight that may own it gets the benefit of the doubt. */
    if (call->ended || limits_value(&call->limits, RESOURCE_PROCESSES) == 0)
        return !job->candidate_count && !call->stopped && call->ended;
    return !job->candidate_count || outranks_candidates(call, job);
}

/* The calls that a job may match: its candidates, and then those that may spawn late. */
struct match_candidates {
    struct call **calls;
    const struct match_words **words;
    size_t count;
};

static void match_candidates_release(struct match_candidates *match_candidates)
{
    free(match_candidates->calls);
    free(match_candidates->words);
}

static void match_candidates_add(struct match_candidates *match_candidates, struct call *call)
{
    match_candidates->calls[match_candidates->count] = call;
    match_candidates->words[match_candidates->count++] = &call->words;
}

static void match_candidates_find(struct match_candidates *match_candidates, const struct job *job)
{
    size_t most = job->candidate_count + job->session->recent_count;
    struct call *call;

    match_candidates->calls = memory_new(most, sizeof(struct call *));
    match_candidates->words = memory_new(most, sizeof(struct match_words *));
    for (size_t i = 0; i < job->candidate_count; i++)
        match_candidates_add(match_candidates, job->candidates[i]);
    TAILQ_FOREACH(call, &job->session->recent, link) {
        if (may_spawn_late(call, job))
            match_candidates_add(match_candidates, call);
    }
}

/* A server may keep a directory or a variable that an earlier call set, and use it for those in flight. */
static bool may_be_left_over(const struct job *job, const struct call *call)
{
    return job->candidate_count && (call->turn.spawned || !turn_tool_spawns(call));
}

static struct call *match_job(struct job *job, const char *line, size_t length)
{
    CLEANUP(match_candidates_release) struct match_candidates match_candidates = {0};
    CLEANUP(buffer_release) struct buffer all = {0};

    match_candidates_find(&match_candidates, job);
    buffer_add(&all, line, length);
    exec_env_sift(&job->exec_env, &job->session->inherited_env, match_candidates.words,
                  match_candidates.count, &all);

    int found = argv_match_find(line, length, match_candidates.words, job->candidate_count);

    if (found < 0 && all.length > length)
        found = argv_match_find(all.data, all.length, match_candidates.words, job->candidate_count);
    if (found < 0)
        found = argv_match_find(line, length, match_candidates.words, match_candidates.count);
    if (found < 0 && all.length > length) {
        found = argv_match_find(all.data, all.length, match_candidates.words, match_candidates.count);
        if (found >= 0 && may_be_left_over(job, match_candidates.calls[found]))
            return NULL;
    }
    return found < 0 ? NULL : match_candidates.calls[found];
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
        attribution_make_helper(job, ceiling_fallback_limits(ceiling, job->call ? job->call->tool : NULL));
        return;
    }
    if (job->budget->job.is_server || job->budget->job.preexisting || job->session->ops->jobs_are_calls)
        return;

    struct call *call = match_job(job, line, length);

    if (!call)
        return;
    job_assign(job, call, EVIDENCE_MATCH);
    job->budget->job.decided = job->call == call;
    if (job->budget->job.decided)
        job_drop_candidates(job);
}

void attribution_at_exec(struct job *job, const char *argv, size_t length)
{
    if (job->budget->job.decided)
        return;

    CLEANUP(freep) char *line = memory_copy_n(argv, length);

    while (length && !line[length - 1])
        length--;
    for (size_t i = 0; i < length; i++) {
        if (!line[i])
            line[i] = ' ';
    }
    decide(job, line, length);
}

void attribution_after_exec(struct job *job)
{
    if (job->budget->job.is_server)
        exec_env_sift(&job->exec_env, &job->session->inherited_env, NULL, 0, NULL);
    exec_env_release(&job->exec_env);
    turn_learn(job);
}
