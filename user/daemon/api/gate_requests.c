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

static int read_opening(struct connection *connection, const cJSON *message, struct session_request *request,
                        struct error *error)
{
    *request = (struct session_request){
        .gate = &connection->credentials,
        .name = fields_text(message, "name"),
        .grant = fields_text(message, "grant"),
        .command = fields_get(message, "command"),
        .helpers = fields_get(message, "helpers"),
        .observe = fields_flag(message, "observe"),
    };
    if (fields_integer(message, "v", 0) != CONTROL_VERSION)
        return error_set(error, -EPROTO,
                         "the daemon is version " FORKFENCE_VERSION ", and this gate differs");
    if (!connection->is_gate || connection->opened)
        return error_set(error, -EPROTO, "this connection takes no further session");
    if (connection->credentials.pidfd < 0)
        return error_set(error, -ESRCH, "the daemon cannot see this process: run both in one pid namespace");
    if (!request->name || !request->grant || strlen(request->name) > LONGEST_NAME ||
        strlen(request->grant) > LONGEST_NAME)
        return error_set(error, -EINVAL, "a session needs a name and a grant of at most %d bytes",
                         LONGEST_NAME);
    connection->opened = true;
    return resources_from_json(fields_get(message, "resources"), &request->resources, error);
}

static void answer_opened(struct connection *connection, struct session *session)
{
    cJSON *answer = fields_new("opened");

    connection->session = session;
    session->connection = connection;
    fields_add_text(answer, "session", session->id);
    fields_add_text(answer, "mechanism",
                    connection->daemon->probe ? connection->daemon->probe->mechanism->name : "none");
    if (connection->daemon->subscriber)
        fields_add_flag(answer, "watched", true);
    connection_send_with_ceiling(connection, answer);
}

static int check_session_count(const struct connection *connection, struct error *error)
{
    const struct session *session;
    size_t count = 0;

    /* A closed session stays while it has processes that were kept. A private daemon's bound is that of its
     * proxy, which has given such a session's place away. */
    TAILQ_FOREACH(session, &connection->daemon->sessions, link)
        count += session->uid == connection->credentials.uid &&
                 (!connection->daemon->address || session->phase != SESSION_CLOSED);
    if (count >= connection->daemon->max_sessions)
        return error_set(
            error, -EMFILE,
            "this user has %zu sessions, which is the most: end one, or raise the daemon's --max-sessions",
            count);
    return 0;
}

static int on_open(struct connection *connection, const cJSON *message, struct error *error)
{
    struct session_request request;
    struct session *session = NULL;
    int r = read_opening(connection, message, &request, error);

    if (r == 0)
        r = check_session_count(connection, error)
                ?: session_begin(connection->daemon, &request, &session, error);
    if (!session)
        return r;
    connection->session = session;
    session->connection = connection;
    r = session_cgroup_open(session, fields_flag(message, "cpus"), error);
    if (r == 0)
        answer_opened(connection, session);
    return r;
}

static int on_resume(struct connection *connection, const cJSON *message, struct error *error)
{
    struct session_request request;
    int r = read_opening(connection, message, &request, error);

    if (r < 0)
        return r;

    struct session *session =
        restore_claim(connection->daemon, fields_text(message, "session"), &connection->credentials);

    if (!session)
        return error_set(error, -ENOENT, "the daemon has restarted, and the session did not survive that");
    session_set_names(session, request.name, request.grant, request.command);
    answer_opened(connection, session);
    r = helper_patterns_compile(&session->helpers, request.helpers, error);
    new_job_target_publish(session);
    drain_announce(session);
    if (session->agent)
        return r ?: agent_on_rules(connection, message, error);
    restore_reconcile(session, fields_get(message, "calls"));
    timeouts_resume(session);
    return r;
}

static int on_enrol(struct connection *connection, const cJSON *message, struct error *error)
{
    CLEANUP(closep) int pidfd = channel_take_fd(connection->channel);
    int64_t number = fields_integer(message, "n", 0);
    struct call *call = call_find(connection->session, number);

    if (pidfd >= 0 && procfs_pidfd_pid(pidfd) < 0)
        close_async(TAKE_FD(pidfd));
    if (pidfd == -EMFILE)
        return error_set(error, pidfd, "the daemon has too many open files to fence the server");
    if (pidfd < 0 || connection->enrolled || (number && !call) || connection->session->phase != SESSION_OPEN)
        return error_set(error, -EPROTO, "an open session enrols one process, passed as a pidfd");
    if (!credentials_has_child(&connection->credentials, pidfd))
        return error_set(error, -EPERM, "a gate may enrol only its own child");
    connection->enrolled = true;

    int r = session_enrol(connection->session, fcntl(pidfd, F_DUPFD_CLOEXEC, 0), call, error);

    if (r == 0)
        session_cgroup_begin(connection->session, pidfd);
    return r;
}

static int on_remote(struct connection *connection, const cJSON *message, struct error *error)
{
    struct session *session = connection->session;

    (void)message;
    if (connection->enrolled || session->phase != SESSION_OPEN)
        return error_set(error, -EPROTO, "an open session has one server");
    connection->enrolled = true;
    record_session_start(session);
    audit_flush(session->daemon->audit);
    (void)restart_save_session(session);
    channel_send(connection->channel, fields_new("enrolled"));
    return 0;
}

static int on_ready(struct connection *connection, const cJSON *message, struct error *error)
{
    (void)message, (void)error;
    if (connection->session->budget) {
        probe_events_catch_up(
            connection->daemon); /* so that what has exited by now counts as a step of the start */
        SHARED_STORE(connection->session->budget->session.starting, false);
    }
    fast_reply_answer_ready(connection);
    return 0;
}

static int on_idle(struct connection *connection, const cJSON *message, struct error *error)
{
    (void)error;
    timeouts_log_from_gate(connection->session, message, "timeout_ms", RESOURCE_IDLE_TIMEOUT);
    if (connection->session && connection->session->budget) {
        probe_events_catch_up(connection->daemon);
        turn_close(connection->session);
    }
    return 0;
}

/* Numbers rise, so that a call's id is unique in the log. Only a call that waited may have been overtaken. */
static int check_call(struct connection *connection, const cJSON *message, struct error *error)
{
    static const char *const texts[] = {"tool", "rule", "hold", "request_id"};
    int64_t number = fields_integer(message, "n", 0);
    bool waited = number > 0 && fields_flag(message, "waited") &&
                  (fields_flag(message, "again") || !call_find(connection->session, number));

    if ((number <= connection->last_number && !waited) || !fields_text(message, "tool"))
        return error_set(error, -EPROTO, "a call needs a tool and a number above the last one");
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        if (strlen(fields_text(message, texts[i]) ?: "") > LONGEST_TEXT)
            return error_set(error, -E2BIG, "a call's %s is longer than %d bytes", texts[i], LONGEST_TEXT);
    }
    if (number > connection->last_number)
        connection->last_number = number;
    return 0;
}

static int on_admit(struct connection *connection, const cJSON *message, struct error *error)
{
    int r = check_call(connection, message, error);
    struct call *earlier = r == 0 && fields_flag(message, "again")
                               ? call_find(connection->session, fields_integer(message, "n", 0))
                               : NULL;

    /* The earlier daemon may have died before it charged the counters, so the call is decided anew. */
    if (earlier)
        call_disown(earlier);
    return r ?: admission_decide(connection->session, message, error);
}

static int on_deny(struct connection *connection, const cJSON *message, struct error *error)
{
    const char *rule = fields_text(message, "rule");
    int r = check_call(connection, message, error);

    if (r == 0)
        record_call_start(connection->session, fields_integer(message, "n", 0),
                          fields_text(message, "request_id"), fields_text(message, "tool"), rule ? rule : "");
    return r;
}

static int on_hold(struct connection *connection, const cJSON *message, struct error *error)
{
    int r = check_call(connection, message, error);

    if (r == 0)
        r = approval_hold(connection, message, error);
    return r;
}

static void move_notes(cJSON *from, cJSON *to)
{
    while (from && from->child)
        cJSON_AddItemToArray(to, cJSON_DetachItemFromArray(from, 0));
}

static void send_fate(struct connection *connection, int64_t number, const struct call *call)
{
    cJSON *fate = fields_new("fate");
    cJSON *notes = cJSON_CreateArray();

    fields_add_integer(fate, "n", number);
    fields_add(fate, "notes", notes);
    if (call) {
        if (call->stopped)
            fields_add_text(fate, "stopped", call->stopped);
        move_notes(call->notes, notes);
        move_notes(connection->session->speaker ? connection->session->speaker->notes : NULL, notes);
        move_notes(connection->session->notes, notes);
    }

    bool told = call && notes->child;

    channel_send(connection->channel, fate);
    if (told)
        (void)restart_save_session(connection->session);
}

/* The reply has gone, so whatever came up meanwhile is for the next one. */
static void postpone_fate(struct call *call)
{
    const cJSON *note;

    cJSON_ArrayForEach(note, call->notes)
        session_note_client(call->session, call->client, memory_copy(note->valuestring));
    if (call->stopped)
        call_note_earlier_stop(call);
}

static int on_end(struct connection *connection, const cJSON *message, struct error *error)
{
    int64_t number = fields_integer(message, "n", 0);
    struct call *call = connection->session ? call_find(connection->session, number) : NULL;
    const char *outcome = call_outcome(fields_text(message, "outcome"));

    (void)error;
    if (connection->session)
        admission_settle(connection->session, message);
    if (call && connection->daemon->subscriber)
        connection->daemon->subscriber->hear_gate(connection->daemon->subscriber, connection->session,
                                                  message);
    if (call) {
        call->replied_at = fields_integer(message, "at", 0);
        review_before_reply(call);
        if (text_equal(outcome, "ok"))
            server_restart_at_reply(call);
        if (text_equal(outcome, "unanswered"))
            call_expect_no_answer(call);
        else if (!call->outcome)
            call_answer(call, outcome);
    }
    if (!fields_flag(message, "calm"))
        send_fate(connection, number, call);
    else if (call)
        postpone_fate(call);
    return 0;
}

static int on_close(struct connection *connection, const cJSON *message, struct error *error)
{
    (void)error;
    timeouts_log_from_gate(connection->session, message, "grace_ms", RESOURCE_SHUTDOWN_GRACE);
    if (connection->session)
        connection->session->end_reason = record_read_end_reason(message);
    /* Only while the session is open is a stop of its server reported, or an agent's command made a call. */
    if (connection->session && connection->session->budget)
        probe_events_catch_up(connection->daemon);
    if (connection->session && connection->session->phase != SESSION_CLOSED)
        session_terminate(connection->session);
    else
        connection_send_closed(connection);
    return 0;
}

static const struct {
    const char *op;
    int (*handle)(struct connection *connection, const cJSON *message, struct error *error);
    bool needs_session;
} requests[] = {
    {"admit", on_admit, true},
    {"end", on_end, false},
    {"idle", on_idle, false},
    {"deny", on_deny, true},
    {"open", on_open, false},
    {"enrol", on_enrol, true},
    {"agent", agent_on_rules, true},
    {"seize", attachment_on_attach, true},
    {"remote", on_remote, true},
    {"synced", tap_sync_on_synced, false},
    {"ready", on_ready, true},
    {"close", on_close, false},
    {"resume", on_resume, false},
    {"leave", client_on_leave, false},
    {"share", private_share, false},
    {"list", operator_list, false},
    {"kill", operator_kill, false},
    {"stops", recent_stops_on_list, false},
    {"events", log_query_on_events, false},
    {"hold", on_hold, true},
    {"withdraw", approval_withdraw, false},
    {"approvals", operator_approvals, false},
    {"decide", operator_decide, false},
    {"sandbox", session_ledger_report, true},
    {"due", session_ledger_due, true},
    {"sandboxes", sandboxes_on_list, false},
    {"condemn", sandboxes_on_condemn, false},
    {"tool", subscriber_on_tool, false},
    {"dashboard", subscriber_on_dashboard, false},
    {"forget", sandboxes_on_forget, false},
};

int request_handle(struct connection *connection, const cJSON *message, struct error *error)
{
    const char *op = fields_text(message, "op");

    if (connection->store_tasks >= STORE_QUEUE_MAX_TASKS)
        return error_set(error, -ENOBUFS, "%d requests wait for the store of --counters",
                         STORE_QUEUE_MAX_TASKS);
    for (size_t i = 0; op && i < ARRAY_SIZE(requests); i++) {
        if (!text_equal(op, requests[i].op))
            continue;
        if (requests[i].needs_session && !connection->session)
            return error_set(error, -EPROTO, "\"%s\" needs an open session", op);

        int r = connection->session ? client_hear(connection->session, message, error) : 0;

        r = r ?: requests[i].handle(connection, message, error);
        if (connection->session)
            connection->session->speaker = NULL;
        return r;
    }
    return error_set(error, -EPROTO, "the daemon does not know the request \"%s\"", op ? op : "");
}
