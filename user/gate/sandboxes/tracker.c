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

struct tracker {
    struct gate *gate;
    struct own_requests own_requests;
    struct pending_results pending_results;
    struct destroy_calls destroy_calls;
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

static const struct policy *policy_of(const struct tracker *tracker, bool ceiling)
{
    const struct call_table *calls = tracker->gate->calls;

    return !ceiling ? tracker->gate->client->policy : calls->ceiling ? calls->ceiling->policy : NULL;
}

static void recheck(struct tracker *tracker)
{
    tracker->stale = true;
    evtimer_add(tracker->timer, CLOCK_DELAY(0));
}

/* Returns whether any of them ends with the session. */
static bool add_kinds(const struct tracker *tracker, bool ceiling, cJSON *kinds)
{
    const struct sandbox_kind *kind;
    bool ends = false;

    for (size_t i = 0; (kind = policy_sandbox(policy_of(tracker, ceiling), i)); i++) {
        ends |= kind->ends_with_session;
        if (!kind->destroy.tool || tracker->own_requests.state == OWN_REQUESTS_NOT_YET)
            continue;

        cJSON *item = sandbox_effect_describe(kind, ceiling);

        fields_add_text(item, "gone_if", kind->gone_text);
        cJSON_AddItemToArray(kinds, item);
    }
    return ends;
}

/* The server sees the end of its input only once the daemon has let go of the pipe too. */
static void leave(struct tracker *tracker)
{
    struct gate_client *client = tracker->gate->client;

    tracker->left = true;
    if (!link_is_up(client->calls->link))
        gate_client_abandon_sandboxes(client);
    client->calls->left_sandboxes |= client->owes_destroys && tracker->unread;
    client->owes_destroys = false;
    destroy_calls_expire(&tracker->destroy_calls, 0);
    link_ask(client->calls->link, gate_client_sign(client, fields_new("due")), answer_ignore, NULL);
}

static bool has_work_left(struct tracker *tracker, int64_t next)
{
    int64_t elapsed = clock_monotonic() - tracker->leaving;

    return pending_results_pursue(&tracker->pending_results, &tracker->own_requests,
                                  elapsed < ORPHAN_TIMEOUT_MS) ||
           !TAILQ_EMPTY(&tracker->destroy_calls.list) || next == 0 ||
           (next > 0 && elapsed + next < RETRY_TIMEOUT_MS);
}

static void on_orders(void *context, int64_t number, const cJSON *answer)
{
    struct tracker *tracker = context;
    const cJSON *orders = fields_get(answer, "orders");
    const char *wants = fields_text(answer, "wants");
    const char *offered = tracker->wanted;
    const cJSON *order;

    (void)number;
    tracker->asking = false;
    if (tracker->left)
        return;
    tracker->unread = fields_flag(answer, "unread");
    cJSON_ArrayForEach(order, orders)
        destroy_calls_begin(&tracker->destroy_calls, order);
    tracker->wanted = !wants ? NULL : text_equal(wants, "input") ? "input" : "output";
    if (tracker->stale || (tracker->wanted && (!offered || !text_equal(offered, tracker->wanted))))
        recheck(tracker);
    else if (tracker->leaving && !has_work_left(tracker, fields_integer(answer, "next_ms", -1)))
        leave(tracker);
}

static void ask_orders(struct tracker *tracker)
{
    cJSON *due = gate_client_sign(tracker->gate->client, fields_new("due"));
    cJSON *kinds = cJSON_AddArrayToObject(due, "sandboxes");
    bool ends = add_kinds(tracker, true, kinds);
    const int *pipe = tracker->wanted ? tracker->pipes[text_equal(tracker->wanted, "output")] : NULL;

    ends |= add_kinds(tracker, false, kinds);
    fields_add_flag(due, "ending", tracker->leaving);
    fields_add_flag(due, "eager", !tracker->tried);
    fields_add_flag(due, "bequeaths", ends && tracker->pipes[0] && *tracker->pipes[0] >= 0);
    fields_add_text(due, "meta",
                    tracker->own_requests.state == OWN_REQUESTS_MODERN ? tracker->own_requests.meta : NULL);
    fields_add_text(due, "pipe", tracker->wanted);
    tracker->tried = tracker->own_requests.state != OWN_REQUESTS_NOT_YET;
    tracker->asking = true;
    tracker->stale = false;
    link_ask_fd(tracker->gate->calls->link, due, pipe ? *pipe : -1, on_orders, tracker);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct tracker *tracker = context;
    bool up = link_is_up(tracker->gate->calls->link);
    int64_t interval = tracker->leaving ? LEAVING_INTERVAL : ROUND_INTERVAL;

    (void)fd, (void)what;
    if (tracker->left)
        return;
    evtimer_add(tracker->timer, CLOCK_DELAY(interval));
    pending_results_expire(&tracker->pending_results);
    destroy_calls_expire(&tracker->destroy_calls, DESTROY_CALL_TIMEOUT_MS);
    if (tracker->leaving && (!up || clock_monotonic() - tracker->leaving > LEAVING_TIMEOUT_MS))
        leave(tracker);
    else if (up && !tracker->asking)
        ask_orders(tracker);
}

struct tracker *sandbox_tracker_new(struct gate *gate, struct route *route, const int *pipes[2])
{
    struct tracker *tracker = memory_new(1, sizeof(*tracker));

    tracker->gate = gate;
    own_requests_init(&tracker->own_requests, route);
    pending_results_init(&tracker->pending_results, gate);
    tracker->destroy_calls = (struct destroy_calls){gate->client, &tracker->own_requests,
                                                    TAILQ_HEAD_INITIALIZER(tracker->destroy_calls.list)};
    if (pipes)
        memcpy(tracker->pipes, pipes, sizeof(tracker->pipes));
    tracker->timer = evtimer_new(gate->base, on_timer, tracker);
    return tracker;
}

void sandbox_tracker_free(struct tracker *tracker)
{
    if (!tracker)
        return;
    link_forget(tracker->gate->calls->link, tracker);
    destroy_calls_expire(&tracker->destroy_calls, 0);
    pending_results_release(&tracker->pending_results);
    own_requests_release(&tracker->own_requests);
    event_free(tracker->timer);
    free(tracker);
}

bool sandbox_tracker_is_on(const struct tracker *tracker)
{
    return tracker->on;
}

void sandbox_tracker_hear_client(struct tracker *tracker, struct json message)
{
    if (!tracker->on && !policy_sandbox(policy_of(tracker, false), 0) &&
        !policy_sandbox(policy_of(tracker, true), 0))
        return;
    if (tracker->on && tracker->own_requests.state != OWN_REQUESTS_NOT_YET &&
        !lenient_string_is(lenient_member(message, "method"), "initialize"))
        return;
    tracker->on = true;
    own_requests_hear_client(&tracker->own_requests, message);
    recheck(tracker);
}

static bool hear_reply(struct tracker *tracker, const struct route *route, const struct reply *reply)
{
    bool mute = tracker->own_requests.state == OWN_REQUESTS_NOT_YET;

    own_requests_hear_reply(&tracker->own_requests, reply);
    pending_results_see_reply(&tracker->pending_results, route, reply);
    if (destroy_calls_see_reply(&tracker->destroy_calls, reply) ||
        (mute && tracker->own_requests.state != OWN_REQUESTS_NOT_YET))
        recheck(tracker);
    /* A creation may have ended, which the answer to a request that is on its way would not show. */
    tracker->stale |= tracker->leaving && tracker->asking;
    return sandbox_tracker_owns(tracker, reply->id);
}

bool sandbox_tracker_hear_server(struct tracker *tracker, const struct route *route, struct json message)
{
    struct task_status task_status;
    struct reply reply;

    if (!tracker->on)
        return false;
    if (reply_read(message, &reply))
        return hear_reply(tracker, route, &reply);
    if (tracker->pending_results.by_task.count && task_status_read_notification(message, &task_status)) {
        pending_results_see_task_status(&tracker->pending_results, &task_status);
        tracker->stale |= tracker->leaving && tracker->asking;
    }
    /* The gate asks for no progress, but some servers report it under the request's id. */
    return tracker->own_requests.last &&
           sandbox_tracker_owns(tracker, lenient_member(lenient_member(message, "params"), "progressToken"));
}

void sandbox_tracker_follow(struct tracker *tracker, struct request *request)
{
    if (!request->call || !request->call->effects)
        return;
    tracker->gate->client->owes_destroys |= sandbox_effects_end_with_session(request->call->effects);
    pending_results_add(&tracker->pending_results, request);
}

bool sandbox_tracker_awaits(const struct tracker *tracker, const struct route *route, struct json id)
{
    return pending_results_awaits(&tracker->pending_results, route, id);
}

bool sandbox_tracker_owns(const struct tracker *tracker, struct json id)
{
    return own_requests_owns(&tracker->own_requests, id);
}

bool sandbox_tracker_ready_to_close(struct tracker *tracker)
{
    if (tracker->on && !tracker->leaving) {
        tracker->leaving = clock_monotonic();
        tracker->tried = false;
        recheck(tracker);
    }
    return !tracker->on || tracker->left;
}
