#include "daemon/waiting/round.h"

#include "base/clock.h"
#include "daemon/conn/connection.h"
#include "daemon/waiting/freezer.h"
#include "daemon/waiting/waiters.h"
#include "probe/waits.h"

enum {
    BUSY_PAUSE_MS = 10, /* between rounds, while calls start, grow or wait */
    CALM_PAUSE_MS = 100,
    BUSY_FOR_MS = 500, /* after a call has grown */
    ACTIVE_FOR_MS = 2000,
    TELL_EVERY_MS = 1000,
};

struct given_rule {
    struct wait_rule rule;
    uint32_t index;
    bool is_current;
};

struct round {
    struct waiting *waiting;
    const struct probe *probe;
    int64_t now;
    struct buffer stops;   /* of struct stopped_process */
    struct buffer levels;  /* this and the next two hold pointers */
    struct buffer waiters; /* oldest first */
    struct buffer gone;
    struct table paused_calls; /* a set */
    bool is_busy;
};

/* Declares `name`, and runs over the items of a buffer. */
// NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type
#define FOREACH_IN(type, name, buffer) \
    for (type *name = (type *)(buffer).data; name && (char *)name < (buffer).data + (buffer).length; name++)
// NOLINTEND(bugprone-macro-parentheses)

/* NULL if the process is no longer part of anything that can be paused. */
static struct waiter *waiter_of_process(const struct round *round, const struct stopped_process *process)
{
    const struct job *job = round->waiting->daemon->jobs[process->stop.job];

    return job && job->serial == process->stop.serial ? waiters_find(&round->waiting->waiters, job) : NULL;
}

static void read_stops(struct round *round)
{
    waits_read_stops(round->probe, &round->stops);

    bool is_full = round->stops.length / sizeof(struct stopped_process) >= WAIT_MAX_STOPS;

    if (is_full && !round->waiting->was_full)
        log_notice("%d processes are paused, so limits with on_limit: wait now kill", WAIT_MAX_STOPS);
    round->waiting->was_full = is_full;
    FOREACH_IN(const struct stopped_process, process, round->stops) {
        struct waiter *waiter = waiter_of_process(round, process);

        if (waiter && !waiter->is_exempt) {
            waiter->plan.wanted |= 1U << process->key.meter;
            waiter->asks_to_freeze |= process->key.action == WAIT_FREEZE;
        }
    }
}

static void give_rule(struct round *round, const struct budget *budget, struct wait_rule rule)
{
    uint32_t index = budget_index(round->probe, budget);
    struct given_rule *given = table_get(&round->waiting->rules, &index, sizeof(index));

    if (!given) {
        given = memory_new(1, sizeof(*given));
        given->index = index;
        table_put(&round->waiting->rules, &index, sizeof(index), given);
    }
    given->is_current = true;
    rule.serial = budget->serial;
    if (memcmp(&given->rule, &rule, sizeof(rule)) != 0 && waits_set_rule(round->probe, index, &rule) == 0)
        given->rule = rule;
}

static bool keep_if_current(void *item, void *probe)
{
    struct given_rule *given = item;

    if (given->is_current) {
        given->is_current = false;
        return true;
    }
    waits_erase_rule(probe, given->index);
    free(given);
    return false;
}

static void give_level_rule(struct round *round, const struct level *level)
{
    const struct waiter *first = waiter_of(level->plan.first);
    struct wait_rule rule = {.first = budget_index(round->probe, first ? first->budget : NULL)};

    memcpy(rule.bounds, level->plan.bounds, sizeof(rule.bounds));
    give_rule(round, level->budget, rule);
}

static void give_waiter_rule(struct round *round, const struct waiter *waiter)
{
    uint32_t overdue = budget_index(round->probe, waiter->overdue ? waiter->overdue->budget : NULL);
    struct wait_rule rule = {.exempt_through = waiter->is_exempt ? BUDGET_HOST : overdue,
                             .can_freeze = waiter->can_freeze};
    bool is_needed = rule.exempt_through || rule.can_freeze;

    for (enum wait_meter meter = 0; meter < WAIT_METERS; meter++) {
        int64_t most = waiter->is_exempt ? WAIT_UNBOUNDED : waiter->plan.most[meter];

        rule.bounds[meter] =
            (struct wait_bounds){WAIT_UNBOUNDED, WAIT_UNBOUNDED, most, WAIT_UNBOUNDED, .small = -1};
        is_needed |= most != WAIT_UNBOUNDED;
    }
    if (is_needed)
        give_rule(round, waiter->budget, rule);
}

/* It is the `max_wait` of the limit that it waits for, so a user's own short one harms no other user. */
static void end_overdue_wait(struct waiter *waiter)
{
    const struct wait_level *level = waiter->plan.shortage.level;
    CLEANUP(buffer_release) struct buffer max_wait = {0};

    if (level->first)
        waiter_of(level->first)->has_lost_place = true;
    waiter_set_overdue(waiter, level_of(level));
    /* The next round gives it the bounds of the levels that are left. */
    waiter->plan.most[WAIT_MEMORY] = waiter->plan.most[WAIT_PROCESSES] = WAIT_UNBOUNDED;
    resource_format(RESOURCE_MAX_WAIT, (uint64_t)level_max_wait(level), &max_wait);
    job_note(waiter->job,
             memory_format("forkfence: %s goes on without room, because it reached the max_wait of %s.",
                           job_title(waiter->job), buffer_text(&max_wait)));
}

static void decide(struct round *round, struct waiter *waiter)
{
    struct level *level = waiter->is_exempt ? NULL : level_of(waiter->plan.shortage.level);

    if (level && waiter->paused_ms[level->kind] >= level_max_wait(&level->plan)) {
        end_overdue_wait(waiter);
        level = NULL;
    }
    if (level) {
        level->has_paused = true;
        waiter->paused_level_kind = level->kind;
    } else {
        waiter->plan.wanted = 0;
    }
    give_waiter_rule(round, waiter);
    round->is_busy |= round->now - waiter->plan.growth.active_at < BUSY_FOR_MS;
}

static void thaw(const struct round *round, struct waiter *waiter)
{
    if (waiter->is_frozen)
        freezer_thaw(round->waiting->freezer, round->probe, waiter->serial);
    waiter->is_frozen = false;
}

static void freeze(const struct round *round, struct waiter *waiter)
{
    const struct job *job;

    waiter->is_frozen = true;
    TAILQ_FOREACH(job, &waiter->job->session->jobs, link) {
        if (waiters_find(&round->waiting->waiters, job) == waiter)
            freezer_freeze(round->waiting->freezer, job, waiter->serial);
    }
}

static void mark_paused(struct round *round, struct call *call, const char *cause)
{
    bool is_due = !call->wait.paused_since || round->waiting->told_at == round->now;

    if (table_put(&round->paused_calls, (const void *)&call, sizeof(void *), call))
        return;
    call_begin_pause(call, cause);
    if (is_due && !call->facts.outcome) {
        CLEANUP(freep) char *text = memory_format(WAITS_FORMAT, call->facts.tool, cause);

        SEND(session_gate(call->session), OP_WAITING, .waiting = {call->number, text});
    }
}

/* A job whose call is not known keeps each call waiting that it may belong to. */
static void mark_calls_paused(struct round *round, const struct waiter *waiter)
{
    const struct job *job = waiter->job;
    CLEANUP(freep) char *cause = levels_describe(waiter->plan.shortage);

    if (job->call)
        mark_paused(round, job->call, cause);
    for (size_t i = 0; !job->call && i < job->candidate_count; i++) {
        if (!job->candidates[i]->outcome && (!job->turn.call || job->turn.call == job->candidates[i]))
            mark_paused(round, call_of(job->candidates[i]), cause);
    }
}

static void pause_or_thaw(struct round *round, struct waiter *waiter)
{
    if (!waiter->plan.wanted || !waiter->can_freeze)
        thaw(round, waiter);
    else if (waiter->asks_to_freeze)
        freeze(round, waiter);
    if (waiter->plan.wanted)
        mark_calls_paused(round, waiter);
}

static void mark_others_running(const struct round *round)
{
    const struct session *session;

    TAILQ_FOREACH(session, &round->waiting->daemon->sessions, link) {
        SESSION_FOREACH_CALL(call, session) {
            if (call->wait.paused_since &&
                !table_get(&round->paused_calls, (const void *)&call, sizeof(void *)))
                call_end_pause(call);
        }
    }
}

/* A process that someone else continues is stopped again, with a new entry each time. Only one is kept, or it
 * could fill the map that all users share. */
static void resume_processes(const struct round *round)
{
    struct table still_stopped = {0};

    FOREACH_IN(struct stopped_process, process, round->stops) {
        const struct waiter *waiter = waiter_of_process(round, process);
        struct wait_stop_key key = process->key;

        key.round = 0;
        if (!waiter || !waiter->plan.wanted || key.action == WAIT_FREEZE)
            waits_resume(round->probe, process);
        else if (process->stop.is_sent && table_put(&still_stopped, &key, sizeof(key), process))
            waits_erase_stop(round->probe, process);
    }
    table_release(&still_stopped, NULL);
}

/* The probe gets its new rules before any process goes on, or it would stop that process again. */
static void act(struct round *round)
{
    struct waiting *waiting = round->waiting;

    waiters_count_starting(&waiting->levels, waiting->daemon, round->now);
    held_let_in(&waiting->held, round->now);
    FOREACH_IN(struct level *, level, round->levels)
        give_level_rule(round, *level);
    FOREACH_IN(struct waiter *, waiter, round->waiters)
        decide(round, *waiter);
    table_filter(&waiting->rules, keep_if_current, (void *)round->probe);
    FOREACH_IN(struct waiter *, waiter, round->gone) {
        thaw(round, *waiter);
        free(*waiter);
    }
    if (round->now - waiting->told_at >= TELL_EVERY_MS)
        waiting->told_at = round->now;
    FOREACH_IN(struct waiter *, waiter, round->waiters)
        pause_or_thaw(round, *waiter);
    if (waiting->has_paused_calls)
        mark_others_running(round);
    waiting->has_paused_calls = round->paused_calls.count;
    resume_processes(round);
}

static bool has_resumer(struct waiting *waiting)
{
    int r = resumer_require(&waiting->resumer, waiting->daemon);

    if (r < 0 && !waiting->resumer_failed)
        log_notice("no call is paused, and limits with on_limit: wait kill, until the daemon can start a "
                   "process: %s",
                   strerror(-r));
    waiting->resumer_failed = r < 0;
    return r == 0;
}

void round_run(struct waiting *waiting)
{
    struct round round = {.waiting = waiting, .probe = waiting->daemon->probe, .now = clock_monotonic()};
    /* The probe may be stopping a process by a rule that this round erases, so one more round must follow. */
    bool had_rules = waiting->rules.count;

    levels_begin_round(&waiting->levels);
    waiters_collect(&waiting->waiters, &waiting->levels, waiting->daemon, round.now);
    held_find_levels(&waiting->held, &waiting->levels, round.now);
    read_stops(&round);
    waiters_list(&waiting->waiters, round.now, &round.waiters, &round.gone);
    levels_list(&waiting->levels, &round.levels);
    wait_plan((struct wait_level **)round.levels.data, round.levels.length / sizeof(void *),
              (struct wait_call **)round.waiters.data, round.waiters.length / sizeof(void *));
    waits_stay_active(round.probe, round.levels.length && has_resumer(waiting) ? ACTIVE_FOR_MS : 0);
    act(&round);

    FOREACH_IN(struct level *, level, round.levels)
        round.is_busy |= (*level)->plan.starting > 0;
    if (round.levels.length || round.stops.length || had_rules)
        evtimer_add(waiting->timer, CLOCK_DELAY(round.is_busy ? BUSY_PAUSE_MS : CALM_PAUSE_MS));
    buffer_release(&round.stops);
    buffer_release(&round.levels);
    buffer_release(&round.waiters);
    buffer_release(&round.gone);
    table_release(&round.paused_calls, NULL);
}
