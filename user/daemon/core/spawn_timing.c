#include "daemon/core/spawn_timing.h"

#include <sys/param.h>

#include "base/text.h"
#include "daemon/conn/connection.h"
#include "daemon/core/job.h"
#include "protocol/fields.h"

enum {
    MAX_HABITS = 1024,
    LONGEST_TURN = 1000,
    TURNS_TO_REGAIN_TRUST = 32,
    BARREN_TO_FORGET = 32,
};

static struct habit *habit_of(struct turns *turns, const char *tool)
{
    struct habit *habit = table_get(&turns->habits, tool, strlen(tool));

    if (!habit && turns->habits.count < MAX_HABITS) {
        habit = memory_new(1, sizeof(*habit));
        table_put(&turns->habits, tool, strlen(tool), habit);
    }
    return habit;
}

void turns_release(struct turns *turns)
{
    table_release(&turns->habits, free);
}

bool turn_tool_spawns(const struct call *call)
{
    return call->turn.habit && call->turn.habit->spawns;
}

bool turn_may_outrank(const struct call *call)
{
    return turn_tool_spawns(call) && call->turn.habit->spawns_late && !call->turn.owned_job;
}

bool turn_spawn_is_due(const struct call *call)
{
    return turn_tool_spawns(call) && (call->turn.habit->spawns_late || call->turn.habit->leaves_jobs) &&
           !call->turn.spawned && !call->ended;
}

static void set_spawning(const struct call *call, bool spawns)
{
    struct habit *habit = call->turn.habit;
    struct peer *peer = call->session->peer;

    if (!habit)
        return;
    habit->barren = 0;
    if (habit->spawns == spawns)
        return;
    habit->spawns = spawns;
    if (!peer)
        return;

    cJSON *message = fields_new("habit");

    fields_add_text(message, "tool", call->tool);
    fields_add_flag(message, "spawns", spawns);
    channel_send(peer->channel, message);
}

void turn_close(struct session *session)
{
    struct turns *turns = &session->turns;
    struct call *call;

    if (!turns->open)
        return;
    turns->open = false;
    if (turns->jobs < turns->calls)
        return;
    TAILQ_FOREACH(call, &session->in_flight, link) {
        if (call->turn.number != turns->number)
            continue;
        call->turn.spawned = true;
        if (turns->calls == 1 && call->turn.habit && call->turn.habit->distrust)
            call->turn.habit->distrust--;
    }
}

void turn_admit(struct call *call, const char *kind)
{
    struct turns *turns = &call->session->turns;

    call->turn.habit = habit_of(turns, call->tool);
    if (!kind)
        return;
    if (text_equal(kind, "own")) {
        turn_close(call->session);
        *turns = (struct turns){.habits = turns->habits,
                                .number = turns->number + 1,
                                .open = true,
                                .first_epoch = call->first_epoch};
    }
    if (turns->open) {
        call->turn.number = turns->number;
        turns->calls++;
    }
}

void turn_answer(struct call *call)
{
    struct habit *habit = call->turn.habit;

    if (!habit)
        return;
    habit->answered = true;
    habit->leaves_jobs |= call->live_jobs && !call->ended;
    if (call->turn.suspected)
        habit->barren = 0;
    else if (++habit->barren == BARREN_TO_FORGET)
        set_spawning(call, false);
}

/* Whether a job that was forked outside the call's turn is unlikely to be its own. */
static bool is_accounted_for(const struct call *call)
{
    const struct habit *habit = call->turn.habit;

    if (!habit)
        return false;
    return habit->spawns ? call->turn.spawned && !habit->distrust : habit->answered;
}

static struct call *turn_owner(const struct job *job)
{
    struct call *owner = NULL;

    for (size_t i = 0; i < job->candidate_count; i++) {
        if (job->candidates[i]->turn.number == job->turn.number)
            owner = job->candidates[i];
        else if (!is_accounted_for(job->candidates[i]))
            return NULL;
    }
    if (!owner || !owner->turn.habit || owner->turn.habit->distrust)
        return NULL;
    return (int64_t)(job->budget->job.born / 1000000) - owner->started <= LONGEST_TURN ? owner : NULL;
}

void turn_at_fork(struct job *job)
{
    struct turns *turns = &job->session->turns;

    for (size_t i = 0; i < job->candidate_count; i++)
        job->candidates[i]->turn.suspected = true;
    if (!job->candidate_count || !turns->open || (int32_t)(job->budget->job.epoch - turns->first_epoch) < 0)
        return;
    job->turn.number = turns->number;
    turns->jobs++;
    if (turns->calls == 1 && job->evidence == EVIDENCE_SHARED)
        turn_grant(job, turn_owner(job));
}

void turn_grant(struct job *job, struct call *call)
{
    job->turn.call = call;
    if (call)
        call->turn.live_jobs++;
}

void turn_revoke(struct job *job)
{
    if (job->turn.call)
        TAKE(job->turn.call)->turn.live_jobs--;
}

/* A spawn of this tool fell outside its call's turn, so others may have fallen into the wrong one. */
static void distrust(const struct call *call)
{
    struct habit *habit = call->turn.habit;
    struct job *job;

    if (!habit)
        return;

    bool was_trusted = !habit->distrust;

    habit->distrust = TURNS_TO_REGAIN_TRUST;
    if (!was_trusted)
        return;
    TAILQ_FOREACH(job, &call->session->jobs, link) {
        for (size_t i = 0; job->turn.call && i < job->candidate_count; i++) {
            if (job->candidates[i]->turn.habit == habit)
                turn_revoke(job);
        }
    }
}

static void learn_from_owned(const struct job *job)
{
    struct call *call = job->call;
    bool after_reply = call->outcome && (int32_t)(job->budget->job.epoch - call->last_epoch) >= 0;

    set_spawning(call, true);
    call->turn.spawned = true;
    /* With a tool that spawns late, the job of a call that was merely alone may be an earlier call's. */
    if (job->evidence == EVIDENCE_MATCH || !call->turn.habit || !call->turn.habit->spawns_late)
        call->turn.owned_job = true;
    if (after_reply && call->turn.habit)
        call->turn.habit->spawns_late = true;
    /* A call that is alone has no end to its turn, but one job after another shows that it waited. */
    if (after_reply || call->turn.outlived_job ||
        (call->turn.number && call->turn.number != job->turn.number))
        distrust(call);
}

static void learn_from_shared(const struct job *job)
{
    bool one_tool = true;
    bool expected = false;

    for (size_t i = 0; i < job->candidate_count; i++) {
        one_tool &= job->candidates[i]->turn.habit == job->candidates[0]->turn.habit;
        expected |= !is_accounted_for(job->candidates[i]) && !job->candidates[i]->turn.spawned;
    }
    if (one_tool)
        set_spawning(job->candidates[0], true);
    for (size_t i = 0; !job->turn.number && i < job->candidate_count; i++) {
        const struct call *call = job->candidates[i];

        if (call->turn.number && (!expected || !call->turn.spawned))
            distrust(call);
    }
}

void turn_learn(struct job *job)
{
    if (job->turn.learned)
        return;
    job->turn.learned = true;
    if (job->call)
        learn_from_owned(job);
    else if (job->candidate_count)
        learn_from_shared(job);
}

void turn_retire(struct job *job)
{
    turn_learn(job);

    struct call *call = job->turn.call;

    if (job->call)
        job->call->turn.outlived_job = true;
    if (!call)
        return;
    for (int meter = 0; meter < METER_CPU; meter++)
        call->turn.peak[meter] = MAX(call->turn.peak[meter], job->budget->peak[meter]);
    call->turn.cpu_used += budget_use(job->budget, METER_CPU);
}
