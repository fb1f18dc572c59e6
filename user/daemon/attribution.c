#include "daemon/attribution.h"

#include "daemon/intake.h"
#include "daemon/peer.h"

static bool was_in_flight(const struct call *call, uint32_t epoch)
{
    return (int32_t)(epoch - call->first_epoch) >= 0 &&
           (!call->outcome || (int32_t)(call->last_epoch - epoch) > 0);
}

static void find_candidates(struct job *job)
{
    struct session *session = job->session;
    const struct call_list *lists[] = {&session->retiring, &session->recent, &session->in_flight};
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

static void make_helper(struct job *job, struct allowance allowance)
{
    SHARED_STORE(job->budget->job.serves, false);
    job->budget->job.helper = true;
    job->budget->job.decided = true;
    job->unowned = allowance;
    job_assign(job, NULL, EVIDENCE_SERVER);
    job_drop_candidates(job);
}

static void make_shared(struct job *job)
{
    struct allowance loosest = job_allowance(job);
    struct budget_limits limits = allowance_limits(&loosest);

    job->evidence = EVIDENCE_SHARED;
    job->budget->job.evidence = EVIDENCE_SHARED;
    for (size_t i = 0; i < job->candidate_count; i++)
        job->candidates[i]->shares++;
    budget_set_limits(job->budget, &limits);
    intake_resize_pool(job->session);
    if (attribution_is_orphan(job))
        job_end(job);
}

/* A container goes where the job that asked for it went. */
static void inherit(struct job *job, const struct job *origin)
{
    job->budget->job.decided = true;
    job->unowned = origin->unowned;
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
}

void attribution_at_fork(struct job *job)
{
    const struct job *origin = job->session->daemon->jobs[job->budget->job.origin];

    /* A helper that started with the server may fork before it is recognised. */
    if (origin && origin->budget->job.helper && origin->session == job->session) {
        make_helper(job, origin->unowned);
        return;
    }
    if (job->container && origin && !origin->budget->job.serves && origin->session == job->session) {
        inherit(job, origin);
        return;
    }
    if (!job->budget->job.serves)
        find_candidates(job);
    if (job->candidate_count == 1)
        job_assign(job, job->candidates[0], EVIDENCE_ALONE);
    if (job->candidate_count && !job->call)
        make_shared(job);
    if (!job->candidate_count)
        job_assign(job, NULL, EVIDENCE_SERVER);
}

void attribution_restore(struct job *job)
{
    struct session *session = job->session;
    const struct call_list *lists[] = {&session->in_flight, &session->retiring};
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

static int match_among(struct call *const *calls, size_t count, const char *line, size_t length)
{
    CLEANUP(freep) const struct match_words **words = memory_new(count, sizeof(struct match_words *));

    for (size_t i = 0; i < count; i++)
        words[i] = &calls[i]->words;
    return match_find(line, length, words, count);
}

static bool may_spawn_late(const struct call *call, const struct job *job)
{
    int64_t born = (int64_t)(job->budget->job.born / 1000000);

    if ((int32_t)(job->budget->job.epoch - call->last_epoch) < 0 || born - call->answered > CALL_MATCH_WINDOW)
        return false;
    /* A match would kill the job, so a call in flight that may own it gets the benefit of the doubt. */
    if (call->ended || allowance_value(&call->allowance, RESOURCE_PROCESSES) == 0)
        return !job->candidate_count && !call->stopped && call->ended;
    return true;
}

static struct call *match_recent(const struct job *job, const char *line, size_t length)
{
    CLEANUP(freep) struct call **calls = memory_new(job->session->recent_count, sizeof(struct call *));
    struct call *call;
    size_t count = 0;

    TAILQ_FOREACH(call, &job->session->recent, link) {
        if (may_spawn_late(call, job))
            calls[count++] = call;
    }

    int found = match_among(calls, count, line, length);

    return found < 0 ? NULL : calls[found];
}

static bool is_users_helper(struct session *session, const char *line, size_t length)
{
    int r = helpers_match(&session->helpers, line, length);

    if (r < 0) {
        peer_notice(session->peer,
                    "the policy's helpers take too long to match, and no longer apply: simplify them");
        helpers_release(&session->helpers);
    }
    return r > 0;
}

static void decide(struct job *job, const char *line, size_t length)
{
    const struct ceiling *ceiling = job->session->daemon->ceiling;

    if (ceiling_is_helper(ceiling, line, length)) {
        job->budget->job.exempt = true;
        make_helper(job, allowance_unlimited());
        return;
    }
    if (is_users_helper(job->session, line, length)) {
        make_helper(job, ceiling_unowned(ceiling, job->call ? job->call->tool : NULL));
        return;
    }
    if (job->budget->job.serves)
        return;

    int found = match_among(job->candidates, job->candidate_count, line, length);
    struct call *call = found >= 0 ? job->candidates[found] : NULL;

    if (found == MATCH_NONE)
        call = match_recent(job, line, length);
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
