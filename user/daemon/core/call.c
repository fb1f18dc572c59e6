#include "daemon/core/call.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/core/budget_limits.h"
#include "daemon/core/call_limits.h"
#include "daemon/core/client.h"
#include "daemon/core/job.h"
#include "daemon/core/new_job_target.h"
#include "daemon/core/notes.h"
#include "daemon/core/spawn_timing.h"
#include "daemon/core/timeouts.h"
#include "daemon/rules/attribution.h"

enum {
    FEW_IN_FLIGHT = 4,    /* a session may always have this many */
    MAX_WITH_WORDS = 512, /* calls in flight whose arguments are kept, so that a flood takes little memory */
};

void call_format_id(const struct session *session, int64_t number, char id[static CALL_ID_SIZE])
{
    bool from_hook = session->ops->jobs_are_calls && number > CALL_HOOK_NUMBERS;

    (void)snprintf(id, CALL_ID_SIZE, "%s-%s%" PRId64, session->id, from_hook ? "h" : "",
                   from_hook ? number - (int64_t)CALL_HOOK_NUMBERS : number);
}

static struct call_facts *facts_or_null(struct call *call)
{
    return call ? &call->facts : NULL;
}

static struct call_facts *next_facts(const struct call_facts *facts)
{
    return facts_or_null(TAILQ_NEXT(call_of(facts), link));
}

struct session_calls call_lists(const struct session *session)
{
    return (struct session_calls){
        .in_flight = facts_or_null(TAILQ_FIRST(&session->in_flight)),
        .recent = facts_or_null(TAILQ_FIRST(&session->recent)),
        .kept_for_jobs = facts_or_null(TAILQ_FIRST(&session->kept_for_jobs)),
        .in_flight_groups = session->in_flight_groups,
        .in_flight_count = session->in_flight_count,
        .recent_count = session->recent_count,
        .next = next_facts,
    };
}

int call_save(struct call *call)
{
    return ASK(call->session->daemon, call_changed, call);
}

struct budget *call_budget(struct call *call)
{
    struct session *session = call->session;

    if (call->budget)
        return call->budget;

    struct budget_limits limits = limits_for_probe(&call->facts.limits);

    call->budget = budget_new(session->daemon->probe, BUDGET_CALL, session->budget, &limits);
    if (!call->budget)
        return NULL;
    call->budget->use[METER_CPU] += word_make(call->cpu_used, 0);
    *budget_disk(session->daemon->probe, call->budget) = (struct disk_budget){
        call->disk_written, call->disk_peak, .limits = limits_for_disk(&call->facts.limits)};
    if (call->facts.ended)
        budget_end(call->budget);
    if (call->saved)
        (void)call_save(call);
    return call->budget;
}

struct limits call_limits(const struct session *session, const struct call_request *request)
{
    struct resources defaults = resources_default_call();
    struct resources ceiling = session->fenced_as && text_equal(request->tool, POLICY_UNSEEN_TOOL)
                                   ? ceiling_loosest_call(session_ceiling(session), true)
                                   : ceiling_call(session_ceiling(session), request->tool);

    resources_set(&defaults, RESOURCE_ON_SESSION_END,
                  limits_value(&session->limits, RESOURCE_ON_SESSION_END));
    /* The ceiling is the whole policy of a rule's session, so there it may also be looser than a default. */
    if (session->fenced_as)
        resources_overlay(&defaults, &ceiling);

    struct limits limits = limits_make(&defaults, &request->resources, &ceiling, session->observe);

    limits.kills_containers |= session->limits.kills_containers;
    return limits;
}

void call_set_limits(struct call *call, const struct limits *limits)
{
    struct limit_group **groups = &call->session->in_flight_groups;

    call->facts.limits = *limits;
    if (call->facts.group) {
        limit_groups_leave(groups, call->facts.group);
        call->facts.group = limit_groups_join(groups, limits);
    }
    if (call->budget)
        budget_apply_limits(call->session->daemon->probe, call->budget, limits);
    timeouts_update(call);
    (void)call_save(call);
}

struct call *call_new(struct session *session, int64_t number, const char *tool)
{
    struct call *call = memory_new(1, sizeof(*call));

    call->session = session;
    call->number = number;
    call_format_id(session, number, call->id);
    call->facts.id = call->id;
    call->facts.tool = memory_copy(tool);
    call->facts.is_command = session->ops->jobs_are_calls && !call_is_from_hook(call);
    return call;
}

static void count_in_flight(struct call *call)
{
    struct session *session = call->session;

    session->in_flight_count++;
    session->daemon->in_flight_count++;
    table_put(&session->in_flight_by_number, &call->number, sizeof(call->number), call);
    call->facts.group = limit_groups_join(&session->in_flight_groups, &call->facts.limits);
}

static void discount_in_flight(struct call *call)
{
    struct session *session = call->session;

    session->in_flight_count--;
    session->daemon->in_flight_count--;
    if (call_find(session, call->number) == call)
        table_remove(&session->in_flight_by_number, &call->number, sizeof(call->number));
    limit_groups_leave(&session->in_flight_groups, TAKE(call->facts.group));
}

void call_enlist(struct call *call)
{
    struct session *session = call->session;

    TAILQ_INSERT_TAIL(call->facts.outcome ? &session->kept_for_jobs : &session->in_flight, call, link);
    if (!call->facts.outcome)
        count_in_flight(call);
    else if (!call->logged)
        TAILQ_INSERT_TAIL(&session->unlogged, call, unlogged_link);
    /* An agent may ask its user first, so the time of a call that a hook announces runs from its first job.
     */
    if (session->budget && !call_is_from_hook(call))
        timeouts_start(call, call->facts.started);
}

/* The restart records are shared, so one user must not take them all. */
static bool user_has_room(const struct session *session)
{
    const struct session *other;
    size_t count = 0;

    if (session->in_flight_count < FEW_IN_FLIGHT || session->daemon->in_flight_count < CALL_MAX_IN_FLIGHT)
        return true;
    TAILQ_FOREACH(other, &session->daemon->sessions, link)
        count += other->user == session->user ? other->in_flight_count : 0;
    return count < CALL_MAX_IN_FLIGHT;
}

int call_admit(struct session *session, const struct call_request *request, struct call **started,
               struct error *error)
{
    struct limits limits = call_limits(session, request);

    if (session->phase != SESSION_OPEN)
        return error_set(error, -ESHUTDOWN, "the session is ending");
    if (!user_has_room(session))
        return error_set(error, -EBUSY, "%d calls are in flight. Try again when one has been answered",
                         CALL_MAX_IN_FLIGHT);

    int r = session_require(session, &limits, error)
                ?: ASK(session->daemon, check_call_limits, session, &limits, error);

    if (r < 0)
        return r;

    struct call *call = call_new(session, request->number, request->tool);

    call->client = request->client;
    call->read_at = request->read_at;
    call->facts.limits = limits;
    if (request->command && call_is_from_hook(call)) {
        call->command = memory_copy_n(request->command, strnlen(request->command, EVENT_MAX_ARGV));
        call->facts.is_command = true;
    }
    call->facts.started = request->started ?: clock_monotonic();
    call->facts.first_epoch = ++session->epoch;
    for (const char *const *word = request->words; word && *word && session->in_flight_count < MAX_WITH_WORDS;
         word++)
        match_words_add(&call->facts.words, *word);
    call_enlist(call);

    bool needs_budget = session->budget && session->in_flight_count == 1 && !session->lent.budget;

    if ((needs_budget && !call_budget(call)) || call_save(call) < 0) {
        call_withdraw(call);
        return error_set(error, -ENOSPC,
                         "the probe's tables are full. Try again when fewer calls are running");
    }
    *started = call;
    return 0;
}

static void call_free(struct call *call, struct call_list *list)
{
    TAILQ_REMOVE(list, call, link);
    if (call->facts.outcome && !call->logged)
        TAILQ_REMOVE(&call->session->unlogged, call, unlogged_link);
    PUBLISH(call->session->daemon, call_forgotten, call);
    budget_free(call->session->daemon->probe, call->budget);
    event_release(call->timeout);
    event_release(call->reply_timeout);
    event_release(call->wait_timer);
    match_words_release(&call->facts.words);
    notes_release(&call->notes);
    free(call->last_command);
    free(call->command);
    free(call->wait.cause);
    buffer_release(&call->programs);
    free(call->facts.stopped);
    free(call->facts.tool);
    free(call);
}

void call_withdraw(struct call *call)
{
    discount_in_flight(call);
    call_free(call, &call->session->in_flight);
}

struct call *call_find(const struct session *session, int64_t number)
{
    return table_get(&session->in_flight_by_number, &number, sizeof(number));
}

static void leave_flight(struct call *call, const char *outcome)
{
    struct session *session = call->session;

    assert(!call->facts.outcome && outcome);
    turn_answer(call);
    call->facts.outcome = outcome;
    call->facts.answered = clock_monotonic();
    call->wait.reply_paused_ms = call_paused_ms(call);
    call->facts.last_epoch = ++session->epoch;
    TAILQ_REMOVE(&session->in_flight, call, link);
    discount_in_flight(call);
    TAILQ_INSERT_TAIL(&session->recent, call, link);
    call->is_recent = true;
    session->recent_count++;
    TAILQ_INSERT_TAIL(&session->unlogged, call, unlogged_link);
    new_job_target_publish(session);
    (void)call_save(call);
    session_touch(session);
}

const char *call_outcome(const char *text)
{
    static const char *const outcomes[] = {"ok", "cancelled", "unanswered"};

    for (size_t i = 0; text && i < ARRAY_SIZE(outcomes); i++) {
        if (text_equal(text, outcomes[i]))
            return outcomes[i];
    }
    return "error";
}

void call_disown(struct call *call)
{
    PUBLISH(call->session->daemon, call_forgotten, call);
    table_remove(&call->session->in_flight_by_number, &call->number, sizeof(call->number));
    call->number = -call->number; /* the repeated call takes the number, and its restart record */
    leave_flight(call, "unanswered");
    call->logged = true;
    TAILQ_REMOVE(&call->session->unlogged, call, unlogged_link);
}

void call_answer(struct call *call, const char *outcome)
{
    bool cancelled = text_equal(outcome, "cancelled");

    if (!cancelled)
        call_tell_wait(call);
    leave_flight(call, outcome);
    if (cancelled ? !call->session->observe : limits_kill(&call->facts.limits, RESOURCE_ON_RETURN))
        call_kill(call);
}

void call_abandon(struct call *call)
{
    leave_flight(call, "unanswered");
}

static void give_up_waiting(struct call *call)
{
    if (!call->facts.outcome)
        call_abandon(call);
}

DEFINE_CALLBACK(on_wait_over, give_up_waiting)

void call_expect_no_answer(struct call *call)
{
    if (!call->wait_timer)
        call->wait_timer = daemon_timer(call->session->daemon, on_wait_over, call);
    evtimer_add(call->wait_timer, CLOCK_DELAY(CALL_MATCH_WINDOW_MS));
}

void call_reply(struct call *call, const char *outcome, int64_t replied_at)
{
    log_debug("call %s: reply (%s)", call->id, outcome);
    call->replied_at = replied_at;
    review_before_reply(call);
    if (call->session->ops->call_replied && call->session->ops->call_replied(call, outcome))
        return;

    if (text_equal(outcome, "ok"))
        server_restart_at_reply(call);
    if (text_equal(outcome, "unanswered"))
        call_expect_no_answer(call);
    else if (!call->facts.outcome)
        call_answer(call, outcome);
}

static void log_end(struct call *call)
{
    PUBLISH(call->session->daemon, call_ended, call);
    call->logged = true;
    TAILQ_REMOVE(&call->session->unlogged, call, unlogged_link);
    (void)call_save(call);
}

/* An answered call with no job needs no budget until a late spawn comes. */
static void release_budget(struct call *call)
{
    if (!call->budget || call->jobs)
        return;
    call->cpu_used = budget_use(call->budget, METER_CPU);
    call->disk_written = disk_written(call->session->daemon->probe, call->budget);
    call->disk_peak = disk_peak(call->session->daemon->probe, call->budget);
    budget_free(call->session->daemon->probe, TAKE(call->budget));
}

void call_collect(struct session *session)
{
    int64_t now = clock_monotonic();

    TAILQ_FOREACH_SAFE(call, &session->unlogged, unlogged_link) {
        if (!call->live_jobs && !call->facts.turn.live_jobs)
            log_end(call);
    }
    TAILQ_FOREACH_SAFE(call, &session->recent, link) {
        if (attribution_keeps_recent(&call->facts, session->recent_count, now)) {
            release_budget(call);
            continue;
        }
        TAILQ_REMOVE(&session->recent, call, link);
        call->is_recent = false;
        session->recent_count--;
        TAILQ_INSERT_TAIL(&session->kept_for_jobs, call, link);
    }
    TAILQ_FOREACH_SAFE(call, &session->kept_for_jobs, link) {
        if (!call->jobs && !call->candidacies)
            call_free(call, &session->kept_for_jobs);
    }
}

void call_log_all(struct session *session)
{
    TAILQ_FOREACH_SAFE(call, &session->unlogged, unlogged_link)
        log_end(call);
}

void call_free_all(struct session *session)
{
    struct call_list *lists[] = {&session->recent, &session->kept_for_jobs};

    TAILQ_FOREACH_SAFE(call, &session->in_flight, link)
        call_withdraw(call);
    table_release(&session->in_flight_by_number, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        TAILQ_FOREACH_SAFE(call, lists[i], link)
            call_free(call, lists[i]);
    }
}
