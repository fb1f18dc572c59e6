#include "daemon/rule_gate/rule_gate.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/proc/unprivileged.h"
#include "daemon/conn/opening.h"
#include "protocol/fields.h"

enum {
    MOST_STARTS = 5, /* for one session within START_WINDOW_MS */
    START_WINDOW_MS = 60000,
    RESERVED_NUMBERS = 1000,
    HOOK_QUEUE_BYTES = 64 << 10, /* the kernel then keeps about 170 hooks for a gate that takes none */
};

/* A session has this from the start of its first rule gate on. */
struct rule_gate {
    struct connection *connection; /* NULL while no gate runs, and then the next two are -1 */
    int pidfd;
    int hooks_socket; /* -1 also for a server */
    /* No gate of the session has used a higher number for a call. It is in the restart record, and is kept
     * well ahead of the calls, so that the record is seldom written. */
    int64_t reserved_number;
    int64_t window_began_ms;
    int starts; /* since then */
};

static struct rule_gate *gate_of(const struct session *session)
{
    return FEATURE_DATA(session, rule_gate_feature);
}

static struct rule_gate *make_gate(struct session *session, int64_t reserved_number)
{
    struct rule_gate *gate = FEATURE_DATA(session, rule_gate_feature) = memory_new(1, sizeof(*gate));

    *gate = (struct rule_gate){.pidfd = -1, .hooks_socket = -1, .reserved_number = reserved_number};
    return gate;
}

static void reserve_numbers_after(const struct session *session, int64_t number)
{
    gate_of(session)->reserved_number = number + RESERVED_NUMBERS;
    (void)session_save(session);
}

static int check_room(const struct session *session, struct error *error)
{
    struct rule_gate *gate = gate_of(session);
    const struct session *other;
    int64_t now = clock_monotonic();
    size_t count = 0;

    TAILQ_FOREACH(other, &session->daemon->sessions, link)
        count += other->uid == session->uid && gate_of(other) && gate_of(other)->connection;
    if (count >= services_of(session->daemon)->max_sessions)
        return error_set(error, -EMFILE,
                         "this user has %zu sessions with a rule gate, which is the most: end one, or raise "
                         "the daemon's --max-sessions",
                         count);
    if (!gate->starts || now - gate->window_began_ms >= START_WINDOW_MS) {
        gate->window_began_ms = now;
        gate->starts = 0;
    }
    if (gate->starts == MOST_STARTS)
        return error_set(error, -EAGAIN,
                         "the session's rule gate has failed %d times in %d s; try again soon", MOST_STARTS,
                         START_WINDOW_MS / 1000);
    gate->starts++;
    return 0;
}

/* The connection has no pidfd, so it counts as fenced, and its uid owns no session. */
static struct connection *connect_gate(struct session *session, int socket)
{
    const struct credentials credentials = {.uid = UNPRIVILEGED_RULE_GATE, .pidfd = -1};
    struct connection *connection = connection_new(session->daemon, socket, &credentials, false);

    connection->is_rule_gate = connection->enrolled = true;
    connection->is_approver = false;
    connection->last_number = gate_of(session)->reserved_number;
    FEATURE_DATA(connection, rule_gate_feature) = session;
    return connection;
}

static int start_rule_gate(struct session *session, int fd, struct error *error)
{
    bool is_agent = session->fenced_as == FENCED_AS_AGENT;
    struct rule_gate *gate = gate_of(session) ?: make_gate(session, is_agent ? CONTROL_HOOK_NUMBERS : 0);
    CLEANUP(close_pair) int pair[2] = {-1, -1};
    CLEANUP(freep) char *number = memory_format("%" PRId64, gate->reserved_number);
    const char *arguments[] = {"forkfence", "rule-gate", is_agent ? "agent" : "server",
                               session->id, number,      NULL};

    assert(session->fenced_as != FENCED_BY_GATE && !gate->connection);

    int r = check_room(session, error);

    if (r < 0)
        return r;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
        return error_set(error, -errno, "cannot make a socket for a rule gate: %m");
    r = unprivileged_spawn(UNPRIVILEGED_RULE_GATE, arguments, (int[]){pair[1], fd}, 2, error);
    if (r < 0)
        return r;
    gate->pidfd = r;
    gate->connection = connect_gate(session, TAKE_FD(pair[0]));
    reserve_numbers_after(session, gate->reserved_number);
    return 0;
}

int rule_gate_hooks_socket(struct session *session, struct error *error)
{
    CLEANUP(close_pair) int pair[2] = {-1, -1};

    if (gate_of(session) && gate_of(session)->connection)
        return gate_of(session)->hooks_socket;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0 ||
        setsockopt(pair[0], SOL_SOCKET, SO_SNDBUF, &(int){HOOK_QUEUE_BYTES}, sizeof(int)) < 0)
        return error_set(error, -errno, "cannot make a socket for a rule gate: %m");

    int r = start_rule_gate(session, pair[1], error);

    return r ?: (gate_of(session)->hooks_socket = TAKE_FD(pair[0]));
}

static int on_join(const struct control_request *request, struct error *error)
{
    struct connection *connection = request->connection;
    struct session *session = FEATURE_DATA(connection, rule_gate_feature);

    if (!session || connection->session)
        return error_set(error, -EPROTO, "only a rule gate joins a session, and only once");
    connection_join(connection, session);
    TELL_FEATURES(session->daemon, rule_gate_joining, session);
    opening_answer(connection);
    TELL_FEATURES(session->daemon, rule_gate_joined, session);
    return 0;
}

/* Nobody will end the calls that a lost gate has announced. A command that runs needs no gate for that. */
static void abandon_announced_calls(struct session *session)
{
    TAILQ_FOREACH_SAFE(call, &session->in_flight, link) {
        if (!call->facts.is_command || (call_is_from_hook(call) && !call->has_run))
            call_abandon(call);
    }
}

static void on_connection_closing(struct connection *connection)
{
    struct session *session = FEATURE_DATA(connection, rule_gate_feature);

    if (!session)
        return;

    struct rule_gate *gate = gate_of(session);
    int status = unprivileged_end(TAKE_FD(gate->pidfd));

    closep(&(int){TAKE_FD(gate->hooks_socket)});
    if (!TAKE(gate->connection) || session->phase != SESSION_OPEN)
        return;
    log_notice("the rule gate of session %s has gone (%s %d); the session's limits still hold", session->id,
               WIFSIGNALED(status) ? "signal" : "status",
               WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    abandon_announced_calls(session);
    TELL_FEATURES(session->daemon, rule_gate_lost, session);
}

static bool on_gate_lost(struct session *session)
{
    return session->fenced_as != FENCED_BY_GATE;
}

static void stop_gate(const struct session *session)
{
    if (gate_of(session) && gate_of(session)->connection)
        connection_free(TAKE(gate_of(session)->connection));
}

/* No request is being handled at this event, so the connection can be freed. */
static void on_session_settled(struct session *session)
{
    if (session->phase != SESSION_OPEN)
        stop_gate(session);
}

static void on_session_freeing(struct session *session)
{
    stop_gate(session);
    free(TAKE(FEATURE_DATA(session, rule_gate_feature)));
}

static void on_call_decided(const struct client *client, const struct call_decision *decision)
{
    const struct rule_gate *gate = gate_of(client->session);

    if (gate && decision->number > gate->reserved_number - RESERVED_NUMBERS / 2)
        reserve_numbers_after(client->session, decision->number);
}

/* A hook cannot make a call wait for another, and does not see its result. */
static void name_unenforced_rules(struct session *session)
{
    CLEANUP(buffer_release) struct buffer rules = {0};
    const struct policy *ceiling = ceiling_policy(session_ceiling(session));

    if (ceiling && session->fenced_as == FENCED_AS_AGENT)
        policy_list_gate_rules(ceiling, &(struct resources){0}, &rules);
    if (rules.length)
        session_notice(session, "under an agent, these rules of the ceiling are not enforced: %s",
                       rules.data);
}

static void save_session(const struct session *session, cJSON *record)
{
    if (gate_of(session))
        fields_add_integer(record, "reserved_n", gate_of(session)->reserved_number);
}

static void load_session(struct session *session, const cJSON *record)
{
    if (fields_get(record, "reserved_n"))
        make_gate(session, fields_integer(record, "reserved_n", 0));
}

static void on_session_adopted(struct session *session)
{
    if (gate_of(session))
        abandon_announced_calls(session);
}

struct feature rule_gate_feature = {
    .events.session_made_by_rule = name_unenforced_rules,
    .events.ceiling_changed = name_unenforced_rules,
    .events.session_settled = on_session_settled,
    .events.session_freeing = on_session_freeing,
    .events.call_decided = on_call_decided,
    .requests[OP_JOIN] = on_join,
    .requests[OP_HOOK] = rule_gate_pass_hook,
    .connection_closing = on_connection_closing,
    .gate_lost = on_gate_lost,
    .start_rule_gate = start_rule_gate,
    .save_session = save_session,
    .load_session = load_session,
    .session_adopted = on_session_adopted,
};
