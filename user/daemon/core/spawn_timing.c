#include "daemon/core/spawn_timing.h"

#include <sys/param.h>

#include "base/text.h"
#include "daemon/core/job.h"
#include "probe/disk.h"

static void announce(const struct session *session, const char *tool, bool spawns)
{
    log_debug("session %s: calls of %s are %s paced", session->id, tool, spawns ? "now" : "no longer");
    PUBLISH(session->daemon, tool_spawns, session, tool, spawns);
}

void turn_admit(struct call *call, const char *kind)
{
    struct session_calls calls = call_lists(call->session);
    enum turn_entry entry = TURN_NONE;

    if (kind)
        entry = text_equal(kind, "own") ? TURN_OWN : TURN_JOINED;
    spawn_timing_admit(&call->session->timing, &calls, &call->facts, entry);
}

void turn_close(struct session *session)
{
    struct session_calls calls = call_lists(session);

    spawn_timing_close_turn(&session->timing, &calls);
}

void turn_answer(struct call *call)
{
    if (spawn_timing_answer(&call->facts, call->live_jobs))
        announce(call->session, call->facts.tool, false);
}

void turn_at_fork(struct job *job)
{
    struct job_facts facts = job_facts(job);

    spawn_timing_fork(&job->session->timing, &facts);
    if (job->turn.call)
        log_debug("job %u: forked in the turn of %s", job->serial, job->turn.call->id);
}

static void revoke_doubtful_turns(struct session *session)
{
    struct job *job;

    TAILQ_FOREACH(job, &session->jobs, link) {
        struct job_facts facts = job_facts(job);

        if (spawn_timing_doubts_turn(&session->timing, &facts))
            spawn_timing_set_owner(&job->turn, NULL);
    }
}

void turn_learn(struct job *job)
{
    struct job_facts facts = job_facts(job);
    struct spawn_lesson lesson = spawn_timing_learn(&job->session->timing, &facts);

    if (lesson.now_spawns)
        announce(job->session, lesson.now_spawns->tool, true);
    if (lesson.trust_lost) {
        log_debug("job %u: forked outside its call's turn, so its tool is distrusted", job->serial);
        revoke_doubtful_turns(job->session);
    }
}

void turn_retire(struct job *job)
{
    turn_learn(job);

    struct job_facts facts = job_facts(job);
    struct call_facts *call = job->turn.call;

    spawn_timing_job_ended(&facts);
    if (!call)
        return;
    for (int meter = 0; meter < METER_CPU; meter++)
        call->turn.peak[meter] = MAX(call->turn.peak[meter], job->budget->peak[meter]);
    call->turn.cpu_used += budget_use(job->budget, METER_CPU);
    call->turn.disk_peak = MAX(call->turn.disk_peak, disk_peak(job->session->daemon->probe, job->budget));
    call->turn.disk_written += disk_written(job->session->daemon->probe, job->budget);
}
