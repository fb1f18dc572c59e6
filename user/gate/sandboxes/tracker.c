#include "gate/sandboxes/tracker.h"

#include "base/clock.h"
#include "base/text.h"
#include "gate/sandboxes/call_effects.h"
#include "gate/sandboxes/destroy.h"
#include "gate/sandboxes/pending_results.h"
#include "mcp/json_lenient.h"

enum {
    ROUND_INTERVAL = 1000,
    LEAVING_INTERVAL = 50,
    /* These count from the start of leaving. A client sends SIGTERM after 2 s. */
    RETRY_TIMEOUT_MS = 1800,
    ORPHAN_TIMEOUT_MS = 1500,
    LEAVING_TIMEOUT_MS = 15000,
};

struct warden {
    struct gate *gate;
    struct voice voice;
    struct lookout lookout;
    struct errands errands;
    const int *pipes[2];
    const char *wanted; /* the pipe that the daemon lacks */

    struct event *timer;
    bool on;
    bool asking;
    bool stale;      /* something has happened since it asked */
    bool tried;      /* it has been eager once */
    int64_t leaving; /* since when, or 0 */
    bool left;
    bool unread; /* the daemon cannot read the ledger, so it orders too few destroys */
};

static const struct policy *policy_of(const struct warden *warden, bool ceiling)
{
    const struct calls *calls = warden->gate->calls;

    return !ceiling ? warden->gate->party->policy : calls->ceiling ? calls->ceiling->policy : NULL;
}

static void stir(struct warden *warden)
{
    warden->stale = true;
    evtimer_add(warden->timer, CLOCK_DELAY(0));
}

/* Returns whether any of them ends with the session. */
static bool add_kinds(const struct warden *warden, bool ceiling, cJSON *kinds)
{
    const struct sandbox_kind *kind;
    bool ends = false;

    for (size_t i = 0; (kind = policy_sandbox(policy_of(warden, ceiling), i)); i++) {
        ends |= kind->ends_with_session;
        if (!kind->destroy.tool || warden->voice.state == VOICE_MUTE)
            continue;

        cJSON *item = stake_describe(kind, ceiling);

        fields_add_text(item, "gone_if", kind->gone_text);
        cJSON_AddItemToArray(kinds, item);
    }
    return ends;
}

/* The server sees the end of its input only once the daemon has let go of the pipe too. */
static void leave(struct warden *warden)
{
    struct party *party = warden->gate->party;

    warden->left = true;
    if (!link_is_up(party->calls->link))
        party_abandon_sandboxes(party);
    party->calls->left_sandboxes |= party->owes_destroys && warden->unread;
    party->owes_destroys = false;
    errands_expire(&warden->errands, 0);
    link_ask(party->calls->link, party_sign(party, fields_new("due")), question_ignore, NULL);
}

static bool has_work_left(struct warden *warden, int64_t next)
{
    int64_t elapsed = clock_monotonic() - warden->leaving;

    return lookout_pursue(&warden->lookout, &warden->voice, elapsed < ORPHAN_TIMEOUT_MS) ||
           !TAILQ_EMPTY(&warden->errands.list) || next == 0 || (next > 0 && elapsed + next < RETRY_TIMEOUT_MS);
}

static void on_orders(void *context, int64_t number, const cJSON *answer)
{
    struct warden *warden = context;
    const cJSON *orders = fields_get(answer, "orders");
    const char *wants = fields_text(answer, "wants");
    const char *offered = warden->wanted;
    const cJSON *order;

    (void)number;
    warden->asking = false;
    if (warden->left)
        return;
    warden->unread = fields_flag(answer, "unread");
    cJSON_ArrayForEach(order, orders)
        errands_begin(&warden->errands, order);
    warden->wanted = !wants ? NULL : text_equal(wants, "input") ? "input" : "output";
    if (warden->stale || (warden->wanted && (!offered || !text_equal(offered, warden->wanted))))
        stir(warden);
    else if (warden->leaving && !has_work_left(warden, fields_integer(answer, "next_ms", -1)))
        leave(warden);
}

static void ask_orders(struct warden *warden)
{
    cJSON *due = party_sign(warden->gate->party, fields_new("due"));
    cJSON *kinds = cJSON_AddArrayToObject(due, "sandboxes");
    bool ends = add_kinds(warden, true, kinds);
    const int *pipe = warden->wanted ? warden->pipes[text_equal(warden->wanted, "output")] : NULL;

    ends |= add_kinds(warden, false, kinds);
    fields_add_flag(due, "ending", warden->leaving);
    fields_add_flag(due, "eager", !warden->tried);
    fields_add_flag(due, "bequeaths", ends && warden->pipes[0] && *warden->pipes[0] >= 0);
    fields_add_text(due, "meta", warden->voice.state == VOICE_MODERN ? warden->voice.meta : NULL);
    fields_add_text(due, "pipe", warden->wanted);
    warden->tried = warden->voice.state != VOICE_MUTE;
    warden->asking = true;
    warden->stale = false;
    link_ask_fd(warden->gate->calls->link, due, pipe ? *pipe : -1, on_orders, warden);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct warden *warden = context;
    bool up = link_is_up(warden->gate->calls->link);
    int64_t interval = warden->leaving ? LEAVING_INTERVAL : ROUND_INTERVAL;

    (void)fd, (void)what;
    if (warden->left)
        return;
    evtimer_add(warden->timer, CLOCK_DELAY(interval));
    lookout_expire(&warden->lookout);
    errands_expire(&warden->errands, DESTROY_CALL_TIMEOUT_MS);
    if (warden->leaving && (!up || clock_monotonic() - warden->leaving > LEAVING_TIMEOUT_MS))
        leave(warden);
    else if (up && !warden->asking)
        ask_orders(warden);
}

struct warden *warden_new(struct gate *gate, struct route *route, const int *pipes[2])
{
    struct warden *warden = memory_new(1, sizeof(*warden));

    warden->gate = gate;
    voice_init(&warden->voice, route);
    lookout_init(&warden->lookout, gate);
    warden->errands =
        (struct errands){gate->party, &warden->voice, TAILQ_HEAD_INITIALIZER(warden->errands.list)};
    if (pipes)
        memcpy(warden->pipes, pipes, sizeof(warden->pipes));
    warden->timer = evtimer_new(gate->base, on_timer, warden);
    return warden;
}

void warden_free(struct warden *warden)
{
    if (!warden)
        return;
    link_forget(warden->gate->calls->link, warden);
    errands_expire(&warden->errands, 0);
    lookout_release(&warden->lookout);
    voice_release(&warden->voice);
    event_free(warden->timer);
    free(warden);
}

bool warden_is_on(const struct warden *warden)
{
    return warden->on;
}

void warden_hear_client(struct warden *warden, struct json message)
{
    if (!warden->on && !policy_sandbox(policy_of(warden, false), 0) &&
        !policy_sandbox(policy_of(warden, true), 0))
        return;
    if (warden->on && warden->voice.state != VOICE_MUTE &&
        !lenient_string_is(lenient_member(message, "method"), "initialize"))
        return;
    warden->on = true;
    voice_hear_client(&warden->voice, message);
    stir(warden);
}

static bool hear_reply(struct warden *warden, const struct route *route, const struct reply *reply)
{
    bool mute = warden->voice.state == VOICE_MUTE;

    voice_hear_reply(&warden->voice, reply);
    lookout_see_reply(&warden->lookout, route, reply);
    if (errands_see_reply(&warden->errands, reply) || (mute && warden->voice.state != VOICE_MUTE))
        stir(warden);
    /* A creation may have ended, which the answer to a question that is on its way would not show. */
    warden->stale |= warden->leaving && warden->asking;
    return warden_owns(warden, reply->id);
}

bool warden_hear_server(struct warden *warden, const struct route *route, struct json message)
{
    struct task_status task_status;
    struct reply reply;

    if (!warden->on)
        return false;
    if (reply_read(message, &reply))
        return hear_reply(warden, route, &reply);
    if (warden->lookout.by_task.count && task_status_read_notification(message, &task_status)) {
        lookout_see_task_status(&warden->lookout, &task_status);
        warden->stale |= warden->leaving && warden->asking;
    }
    /* The gate asks for no progress, but some servers report it under the request's id. */
    return warden->voice.last &&
           warden_owns(warden, lenient_member(lenient_member(message, "params"), "progressToken"));
}

void warden_follow(struct warden *warden, struct request *request)
{
    if (!request->call || !request->call->stakes)
        return;
    warden->gate->party->owes_destroys |= stakes_end_with_session(request->call->stakes);
    lookout_add(&warden->lookout, request);
}

bool warden_awaits(const struct warden *warden, const struct route *route, struct json id)
{
    return lookout_awaits(&warden->lookout, route, id);
}

bool warden_owns(const struct warden *warden, struct json id)
{
    return voice_owns(&warden->voice, id);
}

bool warden_take_leave(struct warden *warden)
{
    if (warden->on && !warden->leaving) {
        warden->leaving = clock_monotonic();
        warden->tried = false;
        stir(warden);
    }
    return !warden->on || warden->left;
}
