#include "daemon/api/gate_requests.h"

#include <errno.h>
#include <fcntl.h>

#include "base/io/close_async.h"
#include "base/proc/procfs.h"
#include "base/text.h"
#include "daemon/agent/agent.h"
#include "daemon/api/admit.h"
#include "daemon/api/fast_reply.h"
#include "daemon/api/operator_requests.h"
#include "daemon/approvals/pending.h"
#include "daemon/attach/attachment.h"
#include "daemon/attach/tap_sync.h"
#include "daemon/conn/store_queue.h"
#include "daemon/core/call_limits.h"
#include "daemon/core/client.h"
#include "daemon/core/new_job_target.h"
#include "daemon/core/probe_events.h"
#include "daemon/core/timeouts.h"
#include "daemon/main/private.h"
#include "daemon/report/audit_events.h"
#include "daemon/report/log_query.h"
#include "daemon/report/recent_stops.h"
#include "daemon/restart/drain.h"
#include "daemon/restart/restore.h"
#include "daemon/restart/save.h"
#include "daemon/sandboxes/commands.h"
#include "daemon/sandboxes/session_ledger.h"
#include "protocol/fields.h"

enum {
    LONGEST_NAME = 256,
    LONGEST_TEXT = 4096,
};

static int read_opening(struct peer *peer, const cJSON *message, struct session_request *request,
                        struct error *error)
{
    *request = (struct session_request){
        .gate = &peer->caller,
        .name = fields_text(message, "name"),
        .grant = fields_text(message, "grant"),
        .command = fields_get(message, "command"),
        .helpers = fields_get(message, "helpers"),
        .observe = fields_flag(message, "observe"),
    };
    if (fields_integer(message, "v", 0) != CONTROL_VERSION)
        return error_set(error, -EPROTO,
                         "the daemon is version " FORKFENCE_VERSION ", and this gate differs");
    if (!peer->is_gate || peer->opened)
        return error_set(error, -EPROTO, "this connection takes no further session");
    if (peer->caller.pidfd < 0)
        return error_set(error, -ESRCH, "the daemon cannot see this process: run both in one pid namespace");
    if (!request->name || !request->grant || strlen(request->name) > LONGEST_NAME ||
        strlen(request->grant) > LONGEST_NAME)
        return error_set(error, -EINVAL, "a session needs a name and a grant of at most %d bytes",
                         LONGEST_NAME);
    peer->opened = true;
    return resources_from_json(fields_get(message, "resources"), &request->resources, error);
}

static void answer_opened(struct peer *peer, struct session *session)
{
    cJSON *answer = fields_new("opened");

    peer->session = session;
    session->peer = peer;
    fields_add_text(answer, "session", session->id);
    fields_add_text(answer, "mechanism", peer->daemon->probe ? peer->daemon->probe->mechanism->name : "none");
    if (peer->daemon->onlooker)
        fields_add_flag(answer, "watched", true);
    peer_send_with_ceiling(peer, answer);
}

static int check_session_count(const struct peer *peer, struct error *error)
{
    const struct session *session;
    size_t count = 0;

    /* A closed session stays while it has processes that were kept. A private daemon's bound is that of its
     * proxy, which has given such a session's place away. */
    TAILQ_FOREACH(session, &peer->daemon->sessions, link)
        count +=
            session->uid == peer->caller.uid && (!peer->daemon->address || session->phase != SESSION_CLOSED);
    if (count >= peer->daemon->max_sessions)
        return error_set(
            error, -EMFILE,
            "this user has %zu sessions, which is the most: end one, or raise the daemon's --max-sessions",
            count);
    return 0;
}

static int on_open(struct peer *peer, const cJSON *message, struct error *error)
{
    struct session_request request;
    struct session *session = NULL;
    int r = read_opening(peer, message, &request, error);

    if (r == 0)
        r = check_session_count(peer, error) ?: session_begin(peer->daemon, &request, &session, error);
    if (!session)
        return r;
    peer->session = session;
    session->peer = peer;
    r = placement_open(session, fields_flag(message, "cpus"), error);
    if (r == 0)
        answer_opened(peer, session);
    return r;
}

static int on_resume(struct peer *peer, const cJSON *message, struct error *error)
{
    struct session_request request;
    int r = read_opening(peer, message, &request, error);

    if (r < 0)
        return r;

    struct session *session = adoption_claim(peer->daemon, fields_text(message, "session"), &peer->caller);

    if (!session)
        return error_set(error, -ENOENT, "the daemon has restarted, and the session did not survive that");
    session_set_names(session, request.name, request.grant, request.command);
    answer_opened(peer, session);
    r = helpers_compile(&session->helpers, request.helpers, error);
    intake_publish(session);
    drain_announce(session);
    if (session->agent)
        return r ?: agent_on_rules(peer, message, error);
    adoption_reconcile(session, fields_get(message, "calls"));
    timeouts_resume(session);
    return r;
}

static int on_enrol(struct peer *peer, const cJSON *message, struct error *error)
{
    CLEANUP(closep) int pidfd = channel_take_fd(peer->channel);
    int64_t number = fields_integer(message, "n", 0);
    struct call *call = call_find(peer->session, number);

    if (pidfd >= 0 && procfs_pidfd_pid(pidfd) < 0)
        close_async(TAKE_FD(pidfd));
    if (pidfd == -EMFILE)
        return error_set(error, pidfd, "the daemon has too many open files to fence the server");
    if (pidfd < 0 || peer->enrolled || (number && !call) || peer->session->phase != SESSION_OPEN)
        return error_set(error, -EPROTO, "an open session enrols one process, passed as a pidfd");
    if (!credentials_has_child(&peer->caller, pidfd))
        return error_set(error, -EPERM, "a gate may enrol only its own child");
    peer->enrolled = true;

    int r = session_enrol(peer->session, fcntl(pidfd, F_DUPFD_CLOEXEC, 0), call, error);

    if (r == 0)
        placement_begin(peer->session, pidfd);
    return r;
}

static int on_remote(struct peer *peer, const cJSON *message, struct error *error)
{
    struct session *session = peer->session;

    (void)message;
    if (peer->enrolled || session->phase != SESSION_OPEN)
        return error_set(error, -EPROTO, "an open session has one server");
    peer->enrolled = true;
    record_session_start(session);
    audit_flush(session->daemon->audit);
    (void)handover_save_session(session);
    channel_send(peer->channel, fields_new("enrolled"));
    return 0;
}

static int on_ready(struct peer *peer, const cJSON *message, struct error *error)
{
    (void)message, (void)error;
    if (peer->session->budget) {
        watch_catch_up(peer->daemon); /* so that what has exited by now counts as a step of the start */
        SHARED_STORE(peer->session->budget->session.starting, false);
    }
    lull_answer_ready(peer);
    return 0;
}

static int on_idle(struct peer *peer, const cJSON *message, struct error *error)
{
    (void)error;
    timeouts_log_from_gate(peer->session, message, "timeout_ms", RESOURCE_IDLE_TIMEOUT);
    if (peer->session && peer->session->budget) {
        watch_catch_up(peer->daemon);
        turn_close(peer->session);
    }
    return 0;
}

/* Numbers rise, so that a call's id is unique in the log. Only a call that waited may have been overtaken. */
static int check_call(struct peer *peer, const cJSON *message, struct error *error)
{
    static const char *const texts[] = {"tool", "rule", "hold", "request_id"};
    int64_t number = fields_integer(message, "n", 0);
    bool waited = number > 0 && fields_flag(message, "waited") &&
                  (fields_flag(message, "again") || !call_find(peer->session, number));

    if ((number <= peer->last_number && !waited) || !fields_text(message, "tool"))
        return error_set(error, -EPROTO, "a call needs a tool and a number above the last one");
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        if (strlen(fields_text(message, texts[i]) ?: "") > LONGEST_TEXT)
            return error_set(error, -E2BIG, "a call's %s is longer than %d bytes", texts[i], LONGEST_TEXT);
    }
    if (number > peer->last_number)
        peer->last_number = number;
    return 0;
}

static int on_admit(struct peer *peer, const cJSON *message, struct error *error)
{
    int r = check_call(peer, message, error);
    struct call *earlier = r == 0 && fields_flag(message, "again")
                               ? call_find(peer->session, fields_integer(message, "n", 0))
                               : NULL;

    /* The earlier daemon may have died before it charged the counters, so the call is decided anew. */
    if (earlier)
        call_disown(earlier);
    return r ?: admission_decide(peer->session, message, error);
}

static int on_deny(struct peer *peer, const cJSON *message, struct error *error)
{
    const char *rule = fields_text(message, "rule");
    int r = check_call(peer, message, error);

    if (r == 0)
        record_call_start(peer->session, fields_integer(message, "n", 0), fields_text(message, "request_id"),
                          fields_text(message, "tool"), rule ? rule : "");
    return r;
}

static int on_hold(struct peer *peer, const cJSON *message, struct error *error)
{
    int r = check_call(peer, message, error);

    if (r == 0)
        r = approval_hold(peer, message, error);
    return r;
}

static void move_notes(cJSON *from, cJSON *to)
{
    while (from && from->child)
        cJSON_AddItemToArray(to, cJSON_DetachItemFromArray(from, 0));
}

static void send_fate(struct peer *peer, int64_t number, const struct call *call)
{
    cJSON *fate = fields_new("fate");
    cJSON *notes = cJSON_CreateArray();

    fields_add_integer(fate, "n", number);
    fields_add(fate, "notes", notes);
    if (call) {
        if (call->stopped)
            fields_add_text(fate, "stopped", call->stopped);
        move_notes(call->notes, notes);
        move_notes(peer->session->speaker ? peer->session->speaker->notes : NULL, notes);
        move_notes(peer->session->notes, notes);
    }

    bool told = call && notes->child;

    channel_send(peer->channel, fate);
    if (told)
        (void)handover_save_session(peer->session);
}

/* The reply has gone, so whatever came up meanwhile is for the next one. */
static void postpone_fate(struct call *call)
{
    const cJSON *note;

    cJSON_ArrayForEach(note, call->notes)
        session_note_party(call->session, call->party, memory_copy(note->valuestring));
    if (call->stopped)
        call_note_earlier_stop(call);
}

static int on_end(struct peer *peer, const cJSON *message, struct error *error)
{
    int64_t number = fields_integer(message, "n", 0);
    struct call *call = peer->session ? call_find(peer->session, number) : NULL;
    const char *outcome = call_outcome(fields_text(message, "outcome"));

    (void)error;
    if (peer->session)
        admission_settle(peer->session, message);
    if (call && peer->daemon->onlooker)
        peer->daemon->onlooker->hear_gate(peer->daemon->onlooker, peer->session, message);
    if (call) {
        call->replied_at = fields_integer(message, "at", 0);
        review_before_reply(call);
        if (text_equal(outcome, "ok"))
            replacement_at_reply(call);
        if (text_equal(outcome, "unanswered"))
            call_expect_no_answer(call);
        else if (!call->outcome)
            call_answer(call, outcome);
    }
    if (!fields_flag(message, "calm"))
        send_fate(peer, number, call);
    else if (call)
        postpone_fate(call);
    return 0;
}

static int on_close(struct peer *peer, const cJSON *message, struct error *error)
{
    (void)error;
    timeouts_log_from_gate(peer->session, message, "grace_ms", RESOURCE_SHUTDOWN_GRACE);
    if (peer->session)
        peer->session->end_reason = record_read_end_reason(message);
    /* Only while the session is open is a stop of its server reported, or an agent's command made a call. */
    if (peer->session && peer->session->budget)
        watch_catch_up(peer->daemon);
    if (peer->session && peer->session->phase != SESSION_CLOSED)
        session_terminate(peer->session);
    else
        peer_closed(peer);
    return 0;
}

static const struct {
    const char *op;
    int (*handle)(struct peer *peer, const cJSON *message, struct error *error);
    bool needs_session;
} requests[] = {
    {"admit", on_admit, true},
    {"end", on_end, false},
    {"idle", on_idle, false},
    {"deny", on_deny, true},
    {"open", on_open, false},
    {"enrol", on_enrol, true},
    {"agent", agent_on_rules, true},
    {"seize", seizure_on_seize, true},
    {"remote", on_remote, true},
    {"synced", lag_on_synced, false},
    {"ready", on_ready, true},
    {"close", on_close, false},
    {"resume", on_resume, false},
    {"leave", party_on_leave, false},
    {"share", private_share, false},
    {"list", operator_list, false},
    {"kill", operator_kill, false},
    {"stops", stops_on_list, false},
    {"events", excerpt_on_events, false},
    {"hold", on_hold, true},
    {"withdraw", approval_withdraw, false},
    {"approvals", operator_approvals, false},
    {"decide", operator_decide, false},
    {"sandbox", custody_report, true},
    {"due", custody_due, true},
    {"sandboxes", sandboxes_on_list, false},
    {"condemn", sandboxes_on_condemn, false},
    {"tool", onlooker_on_tool, false},
    {"dashboard", onlooker_on_dashboard, false},
    {"forget", sandboxes_on_forget, false},
};

int request_handle(struct peer *peer, const cJSON *message, struct error *error)
{
    const char *op = fields_text(message, "op");

    if (peer->chores >= CLERK_MAX_CHORES)
        return error_set(error, -ENOBUFS, "%d requests wait for the store of --counters", CLERK_MAX_CHORES);
    for (size_t i = 0; op && i < ARRAY_SIZE(requests); i++) {
        if (!text_equal(op, requests[i].op))
            continue;
        if (requests[i].needs_session && !peer->session)
            return error_set(error, -EPROTO, "\"%s\" needs an open session", op);

        int r = peer->session ? party_hear(peer->session, message, error) : 0;

        r = r ?: requests[i].handle(peer, message, error);
        if (peer->session)
            peer->session->speaker = NULL;
        return r;
    }
    return error_set(error, -EPROTO, "the daemon does not know the request \"%s\"", op ? op : "");
}
