#include "daemon/sandboxes/commands.h"

#include <errno.h>

#include "daemon/sandboxes/session_ledger.h"
#include "sandbox/list.h"

static void answer(struct store_task *task)
{
    if (!task->connection)
        return;
    if (task->result < 0) {
        connection_fail(task->connection, task->error.text);
        return;
    }
    while (task->answer->child)
        channel_send(task->connection->channel, cJSON_DetachItemFromArray(task->answer, 0));
    channel_send(task->connection->channel, fields_new("done"));
}

static int submit(struct connection *connection, const cJSON *message, void (*run)(struct store_task *task))
{
    store_queue_submit(&(struct store_task){run, answer, message, cJSON_CreateArray(), connection->daemon,
                                            .connection = connection,
                                            .client.uid = connection->credentials.uid});
    return 0;
}

static int check_unfenced(const struct connection *connection, struct error *error)
{
    if (connection_is_fenced(connection))
        return error_set(error, -EPERM,
                         "a fenced process may not change the ledger; run this outside the fence");
    return 0;
}

static void list(struct store_task *task)
{
    task->result =
        ledger_list(task->daemon->ledger, task->client.uid, sandbox_list_into(task->answer), &task->error);
}

int sandboxes_on_list(struct connection *connection, const cJSON *message, struct error *error)
{
    (void)error;
    return submit(connection, message, list);
}

static void condemn(struct store_task *task)
{
    task->result = ledger_condemn(task->daemon->ledger, task->client.uid, fields_text(task->message, "id"),
                                  sandbox_list_into(task->answer), &task->error);
}

int sandboxes_on_condemn(struct connection *connection, const cJSON *message, struct error *error)
{
    return check_unfenced(connection, error) ?: submit(connection, message, condemn);
}

static void on_forgotten(const struct ledger_entry *entry, void *context)
{
    struct store_task *task = context;
    struct ledger_visitor sandboxes = sandbox_list_into(task->answer);

    session_ledger_log(task, "sandbox.destroy", entry->client.session, entry, "forget");
    sandboxes.visit(entry, sandboxes.context);
}

static void forget(struct store_task *task)
{
    task->result = ledger_forget(task->daemon->ledger, task->client.uid, fields_text(task->message, "id"),
                                 (struct ledger_visitor){on_forgotten, task}, &task->error);
}

int sandboxes_on_forget(struct connection *connection, const cJSON *message, struct error *error)
{
    return check_unfenced(connection, error) ?: submit(connection, message, forget);
}
