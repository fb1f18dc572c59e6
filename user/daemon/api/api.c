/* The requests that every daemon handles: a gate's about its session and its calls, and an operator's `kill`.
 */
#include <errno.h>

#include "daemon/api/admit.h"
#include "daemon/api/session_requests.h"
#include "daemon/conn/call_check.h"
#include "daemon/conn/session_log.h"
#include "daemon/core/operator_stop.h"
#include "daemon/core/probe_events.h"
#include "protocol/fields.h"

static int on_admit(const struct control_request *request, struct error *error)
{
    const struct admit_message *admit = &request->message->admit;
    int r = call_check(request->connection, &admit->call, admit->again, error)
                ?: call_check_text("hold", admit->hold, error);
    struct call *earlier = r == 0 && admit->again ? call_find(request->session, admit->call.number) : NULL;

    /* The earlier daemon may have died before it charged the counters, so the call is decided anew. */
    if (earlier)
        call_disown(earlier);
    /* forkfence's own shell forks as soon as it has the verdict, and must have been recognised by then. */
    if (r == 0 && admit->command && request->session->budget)
        probe_events_catch_up(request->session->daemon);
    return r ?: admit_decide(request->client, request->message, error);
}

static int on_deny(const struct control_request *request, struct error *error)
{
    const struct call_summary *call = &request->message->deny;
    struct call_decision decision = call_decision_of(call, call->rule ?: "");
    int r = call_check(request->connection, call, false, error);

    if (r == 0)
        client_announce_decision(request->client, &decision);
    return r;
}

/* `call` is NULL if the daemon does not know it. */
static void send_fate(const struct control_request *request, struct call *call)
{
    CLEANUP(notes_release) struct notes notes = {0};

    if (call) {
        notes_move(&call->notes, &notes);
        session_take_notes(request->client, &notes);
    }
    SEND(request->connection, OP_FATE,
         .fate = {request->message->end.number, call ? call->facts.stopped : NULL,
                  (const char *const *)notes.texts});
    if (notes.count)
        (void)session_save(request->session);
}

static int on_end(const struct control_request *request, struct error *error)
{
    const struct end_message *end = &request->message->end;
    struct session *session = request->session;
    struct call *call = session ? call_find(session, end->number) : NULL;

    (void)error;
    if (session)
        admit_settle(request->client, request->message);
    if (call) {
        TELL_FEATURES(session->daemon, latency_reported, session->daemon, end->latency_us);
        call_reply(call, call_outcome(end->outcome), end->at_us);
    } else if (session) {
        TELL_FEATURES(session->daemon, unknown_call_ended, session, end->number);
    }
    if (!end->fast_reply)
        send_fate(request, call);
    else if (call)
        call_postpone_notes(call);
    return 0;
}

/* The core does not know such a call, and so cannot publish who has stopped it. */
static bool stop_unstarted_call(struct session *session, const char *id, uid_t operator_uid)
{
    if (!ASK_FEATURES(session->daemon, stops_unstarted_call, session, id))
        return false;

    cJSON *record = session_log_begin(session, "kill");

    if (record) {
        fields_add_text(record, "call", id);
        fields_add_integer(record, "uid", operator_uid);
        session_log_commit(session, record);
    }
    return true;
}

static int stop_target(const struct connection *asker, const char *id, bool of_container, bool *found,
                       struct error *error)
{
    struct daemon *daemon = asker->daemon;
    uid_t uid = asker->credentials.uid;
    struct session *session;

    if (connection_is_fenced(asker))
        return error_set(error, -EPERM, "a fenced process may not stop anything; run this outside the fence");
    if (daemon->probe)
        probe_events_catch_up(daemon);
    TAILQ_FOREACH(session, &daemon->sessions, link) {
        if (connection_owns(asker, session) &&
            (operator_stop(session, id, of_container, uid) || stop_unstarted_call(session, id, uid)))
            break;
    }
    audit_flush(services_of(daemon)->audit);
    *found = session;
    return 0;
}

static int on_kill(const struct control_request *request, struct error *error)
{
    const struct control_message *message = request->message;
    bool found = false;
    int r = stop_target(request->connection, message->target.id ?: "", message->target.of_container, &found,
                        error);

    if (r == 0)
        SEND(request->connection, OP_DONE, .done.found = found);
    return r;
}

struct feature api_feature = {
    .stop_target = stop_target,
    .events.client_freeing = admit_forget,
    .requests =
        {
            [OP_OPEN] = session_request_open,
            [OP_SHARE] = session_request_share,
            [OP_ENROL] = session_request_enrol,
            [OP_REMOTE] = session_request_remote,
            [OP_READY] = session_request_ready,
            [OP_IDLE] = session_request_idle,
            [OP_LEAVE] = session_request_leave,
            [OP_CLOSE] = session_request_close,
            [OP_ADMIT] = on_admit,
            [OP_DENY] = on_deny,
            [OP_END] = on_end,
            [OP_KILL] = on_kill,
        },
};
