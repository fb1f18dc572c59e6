/* What gates and operators ask about the ledger of sandboxes. */
#include <errno.h>
#include <string.h>

#include "daemon/sandboxes/orders.h"
#include "daemon/sandboxes/orphan_destroy.h"
#include "daemon/sandboxes/session_ledger.h"
#include "sandbox/list.h"

enum {
    LONGEST_TEXT = 16384,
};

static void send_noted(struct store_task *task)
{
    SEND(task->connection, OP_NOTED);
}

static int on_sandbox(const struct control_request *request, struct error *error)
{
    const struct sandbox_message *report = &request->message->sandbox;
    const char *const texts[][2] = {
        {"id", report->id}, {"params", report->params}, {"error", report->error}, {"reason", report->reason}};

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        if (strlen(texts[i][1] ?: "") > LONGEST_TEXT)
            return error_set(error, -E2BIG, "a sandbox's %s is longer than %d bytes", texts[i][0],
                             LONGEST_TEXT);
    }
    session_ledger_submit(request->client, request->message, session_ledger_store, send_noted);
    return 0;
}

static void send_orders(struct store_task *task)
{
    if (task->session && !task->message->client.number)
        task->answer->orders.wants = orphan_destroy_missing_pipe(task->session);
    connection_send(task->connection, task->answer);
}

static int on_due(const struct control_request *request, struct error *error)
{
    (void)error;
    if (!request->client->number)
        orphan_destroy_update(request->session, request->message,
                              channel_take_fd(request->connection->channel));
    session_ledger_submit(request->client, request->message, orders_find, send_orders);
    return 0;
}

static void send_listed(struct store_task *task)
{
    if (task->result < 0) {
        connection_fail(task->connection, task->error.text);
        return;
    }
    while (task->report->child)
        connection_send_document(task->connection, OP_LISTED_SANDBOX,
                                 cJSON_DetachItemFromArray(task->report, 0));
    SEND(task->connection, OP_DONE);
}

/* `run` leaves the sandboxes concerned in the task's report. */
static void submit(const struct control_request *request, store_step *run, store_step *finish)
{
    struct connection *connection = request->connection;
    struct store_task task =
        store_task_of_operator(connection->daemon, connection->credentials.uid, run, finish);

    task.message = request->message;
    task.connection = connection;
    store_queue_submit(&task);
}

static void send_with_containers(struct store_task *task)
{
    if (task->connection && task->result >= 0)
        store_task_add_containers(task->connection, task->report);
    send_listed(task);
}

static int on_sandboxes(const struct control_request *request, struct error *error)
{
    (void)error;
    submit(request, store_task_list_sandboxes, send_with_containers);
    return 0;
}

static void note_change(const struct ledger_entry *entry, void *context)
{
    struct store_task *task = context;
    struct ledger_visitor list = sandbox_list_into(task->report);
    cJSON *record = NULL;

    if (task->message->op == OP_FORGET)
        record = session_ledger_log(task, "sandbox.destroy", entry->client.session, entry, "forget");
    else if (entry->reason)
        record = session_ledger_log(task, "sandbox.kill", entry->client.session, entry, entry->reason);
    if (record)
        fields_add_integer(record, "uid", task->client.uid);
    list.visit(entry, list.context);
}

static void change_ledger(struct store_task *task)
{
    task->result = (task->message->op == OP_FORGET ? ledger_forget : ledger_mark_for_kill)(
        task->services->ledger, task->client.uid, task->message->target.id,
        (struct ledger_visitor){note_change, task}, &task->error);
}

static int on_change(const struct control_request *request, struct error *error)
{
    if (connection_is_fenced(request->connection))
        return error_set(error, -EPERM,
                         "a fenced process may not change the ledger; run this outside the fence");
    submit(request, change_ledger, send_listed);
    return 0;
}

struct feature sandboxes_feature = {
    .events.client_ending = session_ledger_end,
    .events.client_freeing = session_ledger_free,
    .requests[OP_SANDBOX] = on_sandbox,
    .requests[OP_DUE] = on_due,
    .requests[OP_SANDBOXES] = on_sandboxes,
    .requests[OP_CONDEMN] = on_change,
    .requests[OP_FORGET] = on_change,
    .change_ledger = change_ledger,
    .gate_lost = orphan_destroy_begin,
    .prepare_slots = session_ledger_prepare_slots,
    .reserve_slots = session_ledger_reserve_slots,
    .release_slots = session_ledger_release_slots,
};
