/* `on_limit: wait`: a shared limit that runs short makes calls wait, and kills only when waiting cannot help.
 * docs/internals/waiting.md describes how the files of this folder work together. */
#include "base/clock.h"
#include "daemon/conn/services.h"
#include "daemon/core/probe_events.h"
#include "daemon/waiting/round.h"
#include "probe/waits.h"

enum {
    OVER_GAP_MS = 1000, /* the core asks more often than this about a limit that stays exceeded */
};

extern struct feature waiting_feature;

static struct waiting *waiting_of(const struct daemon *daemon)
{
    return FEATURE_DATA(daemon, waiting_feature);
}

static void catch_up_and_run(struct waiting *waiting)
{
    probe_events_catch_up(waiting->daemon);
    round_run(waiting);
}

DEFINE_CALLBACK(on_timer, catch_up_and_run)

static void run_soon(const struct daemon *daemon)
{
    event_active(waiting_of(daemon)->timer, EV_TIMEOUT, 0);
}

static void on_session_changed(struct session *session)
{
    if (levels_bind(session))
        run_soon(session->daemon);
}

static void on_other_probe_event(struct job *job, const struct probe_event *event, const char *data)
{
    (void)data;
    if (event->kind == EVENT_WAIT)
        run_soon(job->session->daemon);
}

static bool delays_memory_kill(struct daemon *daemon, const struct budget *budget, int64_t pages)
{
    struct waiting *waiting = waiting_of(daemon);
    struct level *level = table_get(&waiting->levels, &budget->serial, sizeof(budget->serial));
    int64_t now = clock_monotonic();

    if (!level || waiting->resumer_failed)
        return false;
    if (now - level->over_at > OVER_GAP_MS)
        level->over_since = now;
    level->over_at = now;
    /* Only sampling can find more than the probe allows, and the probe pauses nobody for such memory. */
    return pages <= level->plan.max[WAIT_MEMORY] + level->plan.max[WAIT_MEMORY] / 10 &&
           !level->plan.is_stuck[WAIT_MEMORY] && !level->has_overdue &&
           (level->has_paused || now - level->over_since < level_max_wait(&level->plan));
}

static bool holds_call(struct client *client, const struct admit_message *admit)
{
    struct session *session = client->session;
    struct waiting *waiting = waiting_of(session->daemon);
    bool was_held = admit->waited_ms || held_find(&waiting->held, session, admit->call.number);

    if (!session->budget || session->phase != SESSION_OPEN)
        return false;
    if (!was_held && (!levels_bind(session) || spawn_timing_quiet_calls(&session->timing, admit->call.tool)))
        return false;

    const struct held_call *call = held_note_request(&waiting->held, session, admit);

    /* A call that is held already is decided by the rounds that run anyway. */
    if (!call->cause && !call->is_let_in)
        round_run(waiting);
    /* A round forgets a call that has not been asked about for long, as after a stall of the daemon. */
    call = held_find(&waiting->held, session, admit->call.number);
    return call && held_answer(call, client, admit);
}

static bool stops_unstarted_call(struct session *session, const char *id)
{
    return held_stop(&waiting_of(session->daemon)->held, session, id);
}

static void forget_held(struct session *session, int64_t number)
{
    struct held_calls *held = &waiting_of(session->daemon)->held;
    struct held_call *call = held_find(held, session, number);

    if (call)
        held_remove(held, call);
}

static void on_call_decided(const struct client *client, const struct call_decision *decision)
{
    struct session *session = client->session;
    const struct held_call *held = held_find(&waiting_of(session->daemon)->held, session, decision->number);
    struct call *call = held ? call_find(session, decision->number) : NULL;

    if (call && (held->cause || held->since != held->asked_at))
        call_was_held(call, held->asked_at - held->since, held->cause);
    forget_held(session, decision->number);
    on_session_changed(session);
}

static void list_unstarted_calls(const struct session *session, cJSON *descriptions)
{
    held_list(&waiting_of(session->daemon)->held, session, descriptions);
}

static void on_session_freeing(struct session *session)
{
    held_remove_session(&waiting_of(session->daemon)->held, session);
}

static void on_probe_loaded(struct daemon *daemon)
{
    if (!daemon->pinned)
        return;
    resumer_resume_all(daemon->probe);
    waits_erase_all_rules(daemon->probe);
}

static int start(struct services *services, const struct daemon_options *options, struct error *error)
{
    struct waiting *waiting = FEATURE_DATA(&services->daemon, waiting_feature) =
        memory_new(1, sizeof(*waiting));

    (void)options, (void)error;
    waiting->daemon = &services->daemon;
    waiting->timer = daemon_timer(waiting->daemon, on_timer, waiting);
    waiting->freezer = worker_new(waiting->daemon->base);
    TAILQ_INIT(&waiting->held.list);
    return 0;
}

/* The daemon is about to exit, perhaps with sessions that go on. */
static void resume_everything(struct services *services)
{
    struct waiting *waiting = waiting_of(&services->daemon);

    if (!waiting)
        return;
    worker_free(TAKE(waiting->freezer));
    resumer_finish(&waiting->resumer);
}

static void release(struct services *services)
{
    struct waiting *waiting = waiting_of(&services->daemon);

    if (!waiting)
        return;
    event_free(waiting->timer);
    table_release(&waiting->levels, free);
    table_release(&waiting->waiters, free);
    table_release(&waiting->rules, free);
    free(waiting);
}

struct feature waiting_feature = {
    .events.limits_applied = on_session_changed,
    .events.session_settled = on_session_changed,
    .events.session_freeing = on_session_freeing,
    .events.call_decided = on_call_decided,
    .events.other_probe_event = on_other_probe_event,
    .events.probe_loaded = on_probe_loaded,
    .events.delays_memory_kill = delays_memory_kill,
    .start = start,
    .stop_listening = resume_everything,
    .release = release,
    .holds_call = holds_call,
    .stops_unstarted_call = stops_unstarted_call,
    .unknown_call_ended = forget_held,
    .list_unstarted_calls = list_unstarted_calls,
};
