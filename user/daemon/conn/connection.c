#include "daemon/conn/connection.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "daemon/api/gate_requests.h"
#include "daemon/approvals/pending.h"
#include "daemon/conn/store_queue.h"
#include "daemon/core/session_end.h"
#include "daemon/report/log_query.h"
#include "daemon/sandboxes/orphan_destroy.h"
#include "protocol/fields.h"

static void send_text(struct connection *connection, const char *op, const char *name, const char *text)
{
    cJSON *message = fields_new(op);

    fields_add_text(message, name, text);
    channel_send(connection->channel, message);
}

void connection_send_stopped(struct connection *connection, const struct call *call)
{
    if (!connection)
        return;

    cJSON *message = fields_new("stopped");

    fields_add_integer(message, "n", call->number);
    fields_add_text(message, "text", call->stopped);
    channel_send(connection->channel, message);
}

void connection_send_notice(struct connection *connection, const char *format, ...)
{
    struct error notice;
    va_list arguments;

    if (!connection)
        return;
    va_start(arguments, format);
    (void)vsnprintf(notice.text, sizeof(notice.text), format, arguments);
    va_end(arguments);
    send_text(connection, "notice", "text", notice.text);
}

void connection_fail(struct connection *connection, const char *message)
{
    if (!connection || connection->failed)
        return;
    connection->failed = true;
    send_text(connection, "error", "message", message);
}

static void send_closed(struct store_task *task)
{
    if (!task->connection)
        return;

    cJSON *message = fields_new("closed");

    if (task->connection->left_sandboxes)
        fields_add_flag(message, "left_sandboxes", true);
    channel_send(task->connection->channel, message);
}

/* The gate hangs up at `closed`, so that waits for its store tasks, which may have warnings for it. */
void connection_send_closed(struct connection *connection)
{
    if (connection && connection->store_tasks)
        store_queue_submit(&(struct store_task){
            .finish = send_closed, .daemon = connection->daemon, .connection = connection});
    else
        send_closed(&(struct store_task){.connection = connection});
}

void connection_forget_session(struct connection *connection)
{
    if (connection)
        connection->session = NULL;
}

static void on_message(void *context, const cJSON *message)
{
    struct connection *connection = context;
    struct error error;

    if (request_handle(connection, message, &error) == 0)
        return;
    connection_fail(connection, error.text);
    if (connection->session)
        session_terminate(connection->session);
}

bool connection_is_fenced(const struct connection *connection)
{
    return !connection->is_cleared && credentials_is_fenced(&connection->credentials, connection->daemon);
}

bool connection_acts_for(const struct connection *connection, uid_t uid)
{
    return connection->credentials.uid == 0 || connection->credentials.uid == uid;
}

bool connection_owns(const struct connection *connection, const struct session *session)
{
    return connection_acts_for(connection, session->uid);
}

void connection_send_with_ceiling(struct connection *connection, cJSON *message)
{
    const struct ceiling *ceiling = connection->daemon->ceiling;
    CLEANUP(closep) int text = ceiling ? ceiling_open_text(ceiling) : -1;

    /* Or the gate would go on under the ceiling that it had. */
    if (ceiling && text < 0) {
        CLEANUP(freep)
        char *reason = memory_format("the daemon cannot pass its ceiling: %s", strerror(-text));

        connection_fail(connection, reason);
    }
    fields_add_flag(message, "ceiling", ceiling);
    if (text < 0)
        channel_send(connection->channel, message);
    else
        channel_send_fd(connection->channel, message, text);
}

void connection_free(struct connection *connection)
{
    approval_forget(connection);
    log_query_forget(connection);
    store_queue_forget(connection->daemon->store_queue, connection);
    if (connection->session) {
        connection->session->connection = NULL;
        if (!orphan_destroy_begin(connection->session))
            session_end_lose_gate(connection->session);
    }
    TAILQ_REMOVE(&connection->daemon->connections, connection, link);
    channel_free(connection->channel);
    credentials_release(&connection->credentials);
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
    static const struct channel_handlers handlers = {on_message, on_closed, .throttles = true};
    struct connection *connection = memory_new(1, sizeof(*connection));

    *connection = (struct connection){.daemon = daemon, .credentials = *credentials, .is_gate = is_gate};
    connection->is_approver = approvers_include(&daemon->approvers, fd);
    connection->channel = channel_new(daemon->base, fd, &handlers, connection);
    TAILQ_INSERT_TAIL(&daemon->connections, connection, link);
    return connection;
}
