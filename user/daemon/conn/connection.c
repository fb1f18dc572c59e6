#include "daemon/conn/connection.h"

#include <assert.h>
#include <string.h>

#include "daemon/conn/dispatch.h"
#include "daemon/conn/store_queue.h"
#include "daemon/core/session_end.h"

void connection_join(struct connection *connection, struct session *session)
{
    assert(!connection->session && !session_gate(session));
    connection->session = session;
    FEATURE_DATA(session, gate_connection_feature) = connection;
}

struct connection *session_gate(const struct session *session)
{
    return FEATURE_DATA(session, gate_connection_feature);
}

static void part_from_session(struct session *session)
{
    struct connection *gate = TAKE(FEATURE_DATA(session, gate_connection_feature));

    if (gate)
        gate->session = NULL;
}

void connection_send(struct connection *connection, const struct control_message *message)
{
    if (connection)
        channel_send(connection->channel, message);
}

void connection_send_document(struct connection *connection, enum control_op op, cJSON *document)
{
    SEND(connection, op, .document = document);
    cJSON_Delete(document);
}

void connection_fail(struct connection *connection, const char *cause)
{
    if (!connection || connection->failed)
        return;
    connection->failed = true;
    SEND(connection, OP_ERROR, .text = cause);
}

static void send_closed(struct store_task *task)
{
    if (task->connection)
        SEND(task->connection, OP_CLOSED, .closed.left_sandboxes = task->connection->left_sandboxes);
}

/* The gate hangs up at `closed`, and its store tasks may still have warnings for it. */
void connection_send_closed(struct connection *connection)
{
    struct store_task task = {.finish = send_closed, .connection = connection};

    if (connection && connection->store_tasks) {
        task.services = services_of(connection->daemon);
        store_queue_submit(&task);
    } else {
        send_closed(&task);
    }
}

void connection_send_with_ceiling(struct connection *connection, const struct control_message *message)
{
    const struct ceiling *ceiling = connection ? connection->session->user->ceiling : NULL;
    CLEANUP(closep) int text = ceiling ? ceiling_open_text(ceiling) : -1;

    /* Otherwise the gate would go on under the ceiling that it had. */
    if (ceiling && text < 0) {
        CLEANUP(freep) char *cause = memory_format("the daemon cannot pass its ceiling: %s", strerror(-text));

        connection_fail(connection, cause);
    }
    if (text < 0)
        connection_send(connection, message);
    else
        channel_send_fd(connection->channel, message, text);
}

static void on_message(void *context, const struct control_message *message, const struct error *fault)
{
    struct connection *connection = context;
    struct error error;

    if (dispatch_request(connection, message, fault, &error) == 0)
        return;
    connection_fail(connection, error.text);
    if (connection->session && !connection->is_rule_gate)
        session_terminate(connection->session);
}

void connection_free(struct connection *connection)
{
    struct services *services = services_of(connection->daemon);
    struct session *session = connection->session;

    if (session)
        lent_budget_end(session);
    TELL_FEATURES(connection->daemon, connection_closing, connection);
    store_queue_forget(services->store_queue, connection);
    if (session) {
        part_from_session(session);
        if (!ASK_FEATURES(connection->daemon, gate_lost, session))
            session_end_lose_gate(session);
    }
    TAILQ_REMOVE(&services->connections, connection, link);
    channel_free(connection->channel);
    credentials_release(&connection->credentials);
    free(connection->pod);
    free(connection);
}

static void on_closed(void *context, int error)
{
    (void)error;
    connection_free(context);
}

struct connection *connection_new(struct daemon *daemon, int fd, const struct credentials *credentials,
                                  bool is_gate)
{
    static const struct channel_handlers handlers = {
        .message = on_message, .closed = on_closed, .receives = TO_DAEMON, .throttles = true};
    struct connection *connection = memory_new(1, sizeof(*connection));

    *connection = (struct connection){.daemon = daemon, .credentials = *credentials, .is_gate = is_gate};
    TELL_FEATURES(daemon, connection_opened, connection, fd);
    connection->channel = channel_new(daemon->base, fd, &handlers, connection);
    TAILQ_INSERT_TAIL(&services_of(daemon)->connections, connection, link);
    return connection;
}

static void on_ceiling_changed(struct session *session)
{
    struct control_message message = {.op = OP_CEILING, .ceiling.present = session->user->ceiling};

    connection_send_with_ceiling(session_gate(session), &message);
}

static void on_session_closed(struct session *session)
{
    connection_send_closed(session_gate(session));
}

static void on_notice(const struct session *session, const char *text)
{
    /* A rule gate's stderr is the daemon's log, which gets the text anyway. */
    if (!session->fenced_as)
        SEND(session_gate(session), OP_NOTICE, .text = text);
}

static void on_session_failed(const struct session *session, const char *cause)
{
    connection_fail(session_gate(session), cause);
}

static void on_call_stopped(const struct call *call)
{
    SEND(session_gate(call->session), OP_STOPPED, .stopped = {call->number, call->facts.stopped});
}

static void on_tool_spawns(const struct session *session, const char *tool, bool spawns)
{
    SEND(session_gate(session), OP_SPAWNS, .spawns = {tool, spawns});
}

struct feature gate_connection_feature = {
    .events.ceiling_changed = on_ceiling_changed,
    .events.session_closed = on_session_closed,
    .events.session_freeing = part_from_session,
    .events.notice = on_notice,
    .events.session_failed = on_session_failed,
    .events.call_stopped = on_call_stopped,
    .events.tool_spawns = on_tool_spawns,
};
