/* Lends a private daemon's gate the right to repeat a call that starts no process, and hears of those calls
 * afterwards. See docs/internals/loans.md. */
#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "daemon/conn/call_check.h"
#include "protocol/loan.h"
#include "state/permits.h"

enum {
    QUIET_CALLS_BEFORE_LOAN = 16, /* of the same tool, in a row */
};

/* The probe has the memory for one loan, so only one session of a daemon ever gets any. */
struct lending {
    struct session *session;       /* this and the next are NULL between loans */
    struct control_message *first; /* the `admit` with which the loan began */
    struct permits *permits;       /* NULL if its calls have no counter */
    struct event *expiry;          /* of the permits */
    int64_t last_call_ms;
};

extern struct feature lending_feature;

static struct lending *lending_of(const struct daemon *daemon)
{
    return FEATURE_DATA(daemon, lending_feature);
}

/* A time that the gate has read from the monotonic clock, which cannot be before `earliest` or after now. */
static int64_t read_time(int64_t at_us, int64_t earliest)
{
    return MIN(MAX(at_us / 1000, earliest), clock_monotonic());
}

static int hear_admit(struct lending *lending, const struct control_message *message, struct error *error)
{
    const struct admit_message *admit = &message->admit;
    struct session *session = lending->session;
    const struct call *before = session->lent.last;

    if (!before->facts.outcome || !loan_covers(lending->first, message) ||
        (lending->permits && !permits_use(lending->permits)))
        return error_set(error, -EPROTO, "the gate has made a call that its loan does not cover");

    struct call_request request = {
        .number = admit->call.number,
        .tool = admit->call.tool,
        .resources = admit->resources,
        .words = admit->words,
        .started = read_time(admit->at_us, before->facts.answered),
    };
    struct call_decision decision = call_decision_of(&admit->call, NULL);
    struct call *call = NULL;
    int r = call_check(session_gate(session), &admit->call, false, error)
                ?: call_admit(session, &request, &call, error);

    if (r < 0)
        return r;
    lent_budget_follow(call);
    turn_admit(call, NULL);
    /* The call before this one had no job, so the log can have its end first. */
    call_log_all(session);
    client_announce_decision(&session->own_client, &decision);
    return 0;
}

static int hear_end(const struct lending *lending, const struct end_message *end, struct error *error)
{
    struct session *session = lending->session;
    struct call *call = session->lent.last;

    if (call->number != end->number || call->facts.outcome)
        return error_set(error, -EPROTO, "the gate has ended a call that is not under its loan");
    TELL_FEATURES(session->daemon, latency_reported, session->daemon, end->latency_us);
    call_answer(call, call_outcome(end->outcome));
    call->facts.answered = read_time(end->at_us, call->facts.started);
    call->was_heard_late = true;
    return 0;
}

static int hear_line(struct lending *lending, const char *line, size_t length, struct error *error)
{
    CLEANUP(control_storage_release) struct control_storage storage = {0};
    struct control_message message;

    if (control_message_decode(line, length, TO_DAEMON, &storage, &message, error) < 0)
        return error_set(error, -EPROTO, "the gate has put a malformed message under its loan");
    return message.op == OP_END ? hear_end(lending, &message.end, error)
                                : hear_admit(lending, &message, error);
}

static int hear_calls(struct lending *lending, struct error *error)
{
    CLEANUP(buffer_release) struct buffer lines = {0};
    int r = loan_memory_take(lending->session->daemon->probe->loan, &lines);

    if (r < 0)
        return error_set(error, r, "the gate has damaged the memory of its loan");
    for (size_t at = 0, length; r == 0 && at < lines.length; at += length + 1) {
        length = strcspn(lines.data + at, "\n");
        r = hear_line(lending, lines.data + at, length, error);
    }
    return r;
}

static int on_loan_used(const struct control_request *request, struct error *error)
{
    struct lending *lending = lending_of(request->connection->daemon);

    return lending->session && lending->session == request->session ? hear_calls(lending, error) : 0;
}

static void on_loan_ending(struct session *session)
{
    struct lending *lending = lending_of(session->daemon);
    struct error error;

    log_debug("session %s: its loan ends", session->id);
    loan_memory_close(session->daemon->probe->loan);
    if (hear_calls(lending, &error) < 0)
        connection_fail(session_gate(session), error.text);
    evtimer_del(lending->expiry);
    permits_return(TAKE(lending->permits), clock_wall());
    control_message_free(TAKE(lending->first));
    lending->session = NULL;
}

static void expire(struct lending *lending)
{
    lent_budget_end(lending->session);
}

DEFINE_CALLBACK(on_expiry, expire)

static bool may_lend(const struct call *call, const struct control_message *message)
{
    const struct session *session = call->session;
    const struct connection *gate = session_gate(session);

    return gate && connection_owns_daemon(gate) && !services_of(session->daemon)->owner_gate.pid &&
           session_is_gated(session) && loan_suits(message) && lent_budget_can_begin(call) &&
           spawn_timing_quiet_calls(&session->timing, call->facts.tool) >= QUIET_CALLS_BEFORE_LOAN &&
           channel_is_idle(gate->channel);
}

/* Permits are soon returned, so they are worth their two transactions only if calls come faster than that. */
static bool take_permits(struct lending *lending, const struct session *session,
                         const struct admit_message *admit, struct loan_message *offer)
{
    struct services *services = services_of(session->daemon);
    struct charge charges[STATE_MAX_CHARGES];
    struct state_call call = {
        .uid = session->uid,
        .session = session->id,
        .name = session->name,
        .grant = session->own_client.grant,
        .charges = charges,
        .charge_count = admit->charges.count,
    };
    int64_t now = clock_monotonic();

    if (services->store_queue || now - lending->last_call_ms >= PERMITS_VALID_MS)
        return false;
    for (size_t i = 0; i < admit->charges.count; i++)
        charges[i] = admit->charges.items[i].charge;
    lending->permits = permits_take(services->state, &call, clock_wall());
    if (!lending->permits)
        return false;
    offer->calls = optional_of(permits_left(lending->permits));
    offer->until_ms = optional_of(now + PERMITS_VALID_MS);
    daemon_set_deadline(lending->expiry, now, PERMITS_VALID_MS);
    return true;
}

static void on_quiet_call(struct call *call, const struct control_message *message, int64_t activity)
{
    struct session *session = call->session;
    const struct probe *probe = session->daemon->probe;
    struct lending *lending = lending_of(session->daemon);
    struct control_message offer = {OP_LOAN, .loan = {call->number, activity}};

    if (!may_lend(call, message) ||
        (message->admit.charges.count && !take_permits(lending, session, &message->admit, &offer.loan)))
        return;
    log_debug("session %s: a loan begins with call %s", session->id, call->id);
    lending->session = session;
    lending->first = control_message_copy(message);
    /* Before the budget is marked as lent, or the probe would take the call for ended. */
    loan_memory_open(probe->loan);
    lent_budget_begin(call);
    channel_send_fd(session_gate(session)->channel, &offer, probe->loan_fd);
}

static void on_call_decided(const struct client *client, const struct call_decision *decision)
{
    (void)decision;
    lending_of(client->session->daemon)->last_call_ms = clock_monotonic();
}

static int start(struct services *services, const struct daemon_options *options, struct error *error)
{
    struct lending *lending = FEATURE_DATA(&services->daemon, lending_feature) =
        memory_new(1, sizeof(*lending));

    (void)options, (void)error;
    lending->expiry = daemon_timer(&services->daemon, on_expiry, lending);
    return 0;
}

static void release(struct services *services)
{
    struct lending *lending = lending_of(&services->daemon);

    if (lending)
        event_free(lending->expiry);
    free(lending);
}

struct feature lending_feature = {
    .events.call_decided = on_call_decided,
    .events.loan_ending = on_loan_ending,
    .requests[OP_LOAN_USED] = on_loan_used,
    .start = start,
    .release = release,
    .quiet_call_allowed = on_quiet_call,
};
