#include "daemon/sandboxes/session_ledger.h"

#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/core/client.h"
#include "daemon/sandboxes/orphan_destroy.h"
#include "protocol/fields.h"
#include "sandbox/owner.h"

enum {
    MAX_KINDS = 2 * SANDBOX_MAX_KINDS, /* the ceiling's and the user's */
    LONGEST_TEXT = 16384,
};

struct ledger_event {
    struct store_task *task;
    const char *event;
    const char *reason; /* NULL: the entry's */
};

void session_ledger_begin(struct session *session)
{
    struct session_ledger **session_ledger = client_session_ledger(session);

    if (*session_ledger)
        return;
    *session_ledger = memory_new(1, sizeof(**session_ledger));
    (*session_ledger)->owner_name = ledger_owner_name(session->gate.pid, session->gate.start_time,
                                                      session->speaker ? session->speaker->id : session->id);
}

static struct ledger_client client_of(const struct store_task *task)
{
    struct ledger_client client = task->client;

    client.owner_name = task->session_ledger->owner_name;
    return client;
}

static bool read_kind(const struct store_task *task, const cJSON *item, struct ledger_kind *kind)
{
    *kind = (struct ledger_kind){
        .name = fields_text(item, "kind"),
        .ceiling = fields_flag(item, "ceiling"),
        .max_live = fields_integer(item, "max_live", -1),
        .observed = task->observe && !fields_flag(item, "ceiling"),
    };
    return kind->name && strlen(kind->name) <= SANDBOX_MAX_NAME;
}

static size_t read_kinds(const struct store_task *task, const cJSON *message,
                         struct ledger_kind kinds[static MAX_KINDS])
{
    const cJSON *items = fields_get(message, "sandboxes");
    const cJSON *item;
    size_t count = 0;

    cJSON_ArrayForEach(item, items)
        count += count < MAX_KINDS && read_kind(task, item, &kinds[count]);
    return count;
}

void session_ledger_log(struct store_task *task, const char *event, const char *session,
                        const struct ledger_entry *entry, const char *reason)
{
    if (!task->daemon->audit)
        return;

    CLEANUP(freep) char *call = memory_format("%s-%" PRId64, entry->client.session, entry->number);
    cJSON *record = audit_record(event, session);

    fields_add_text(record, "call", call);
    fields_add_text(record, "kind", entry->kind.name);
    fields_add_text(record, "id", entry->id);
    fields_add_text(record, "reason", reason);
    if (entry->kind.ceiling)
        fields_add_flag(record, "ceiling", true);
    if (entry->failures) {
        fields_add_integer(record, "failures", entry->failures);
        fields_add_text(record, "error", entry->failure);
    }
    task->records = task->records ?: cJSON_CreateArray();
    cJSON_AddItemToArray(task->records, record);
}

static void on_filed(const struct ledger_entry *entry, void *context)
{
    const struct ledger_event *ledger_event = context;

    session_ledger_log(ledger_event->task, ledger_event->event, ledger_event->task->client.session, entry,
                       ledger_event->reason ?: entry->reason);
}

static int store_created(struct store_task *task, struct ledger_entry *entry, const cJSON *report,
                         struct error *error)
{
    int64_t ttl = fields_integer(report, "ttl_ms", 0);

    entry->numeric = fields_flag(report, "numeric");
    entry->params = fields_text(report, "params");
    entry->expires = ttl > 0 && !entry->kind.observed ? clock_wall() + ttl : 0;
    entry->ends_with_session = fields_flag(report, "ends") && !entry->kind.observed;
    return ledger_record(
        task->daemon->ledger, entry,
        (struct ledger_visitor){on_filed, &(struct ledger_event){task, "sandbox.create", NULL}}, error);
}

static int store(struct store_task *task, const cJSON *report, struct error *error)
{
    struct ledger *ledger = task->daemon->ledger;
    struct ledger_entry entry = {client_of(task), .number = fields_integer(report, "n", 0),
                                 .id = fields_text(report, "id")};
    const char *what = fields_text(report, "what") ?: "";
    struct ledger_event ledger_event = {task, "sandbox.destroy", fields_text(report, "reason")};
    struct ledger_visitor visitor = {on_filed, &ledger_event};

    if (text_equal(what, "none"))
        return ledger_release(ledger, &entry.client, entry.number, error);
    if (!entry.id || !read_kind(task, report, &entry.kind))
        return 0;
    if (text_equal(what, "created"))
        return store_created(task, &entry, report, error);
    if (text_equal(what, "gone"))
        return ledger_remove(ledger, &entry.client, &entry.kind, entry.id, visitor, error);
    ledger_event.event = "sandbox.overdue";
    return ledger_postpone(ledger, &entry.client, &entry.kind, entry.id, fields_text(report, "error"),
                           visitor, error);
}

static void file_report(struct store_task *task)
{
    if (store(task, task->message, &task->error) < 0)
        log_notice("the ledger has missed a change to a sandbox of %s: %s", task->client.name,
                   task->error.text);
}

static void submit(struct session *session, const cJSON *message, void (*run)(struct store_task *task),
                   void (*finish)(struct store_task *task), cJSON *answer)
{
    session_ledger_begin(session);

    struct store_task task = store_task_of(session, message, run, finish);

    task.answer = answer;
    store_queue_submit(&task);
}

static void send_answer(struct store_task *task)
{
    if (task->connection)
        channel_send(task->connection->channel, TAKE(task->answer));
}

void session_ledger_store(struct session *session, const cJSON *report)
{
    submit(session, report, file_report, NULL, NULL);
}

int session_ledger_report(struct connection *connection, const cJSON *message, struct error *error)
{
    static const char *const texts[] = {"id", "params", "error", "reason"};

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        if (strlen(fields_text(message, texts[i]) ?: "") > LONGEST_TEXT)
            return error_set(error, -E2BIG, "a sandbox's %s is longer than %d bytes", texts[i], LONGEST_TEXT);
    }
    submit(connection->session, message, file_report, send_answer, fields_new("noted"));
    return 0;
}

char *session_ledger_reserve(struct store_task *task, bool *binding)
{
    const cJSON *admit = task->message;
    cJSON *verdict = task->answer;
    struct ledger_kind kinds[MAX_KINDS];
    size_t count = read_kinds(task, admit, kinds);
    struct error error;
    int full = -1;

    if (!count)
        return NULL;

    struct ledger_client client = client_of(task);

    if (ledger_reserve(task->daemon->ledger, &client, fields_integer(admit, "n", 0), kinds, count, &full,
                       &error) < 0) {
        CLEANUP(freep) char *reason = memory_format("its sandbox could not be counted: %s", error.text);

        fields_add_text(verdict, "reason", reason);
        *binding = !kinds[0].observed;
        return memory_copy("state");
    }
    if (full < 0)
        return NULL;
    fields_add_integer(verdict, "sandbox", full);
    *binding = !kinds[full].observed;
    return memory_format("%ssandboxes.%s.max_live", kinds[full].ceiling ? "ceiling." : "", kinds[full].name);
}

void session_ledger_release(struct store_task *task)
{
    const cJSON *admit = task->message;

    if (!cJSON_GetArraySize(fields_get(admit, "sandboxes")))
        return;

    struct ledger_client client = client_of(task);
    struct error reported;

    /* The gate gives them back too, but its next call may come first. */
    (void)ledger_release(task->daemon->ledger, &client, fields_integer(admit, "n", 0), &reported);
}

static void add_order(const struct ledger_entry *entry, void *orders)
{
    cJSON *order = cJSON_CreateObject();

    fields_add_text(order, "kind", entry->kind.name);
    fields_add_flag(order, "ceiling", entry->kind.ceiling);
    fields_add_text(order, "id", entry->id);
    fields_add_flag(order, "numeric", entry->numeric);
    fields_add_text(order, "params", entry->params);
    cJSON_AddItemToArray(orders, order);
}

static void find_orders(struct store_task *task)
{
    const cJSON *due = task->message;
    struct ledger_client client = client_of(task);
    struct ledger_kind kinds[MAX_KINDS];
    struct ledger_round round = {kinds, read_kinds(task, due, kinds), fields_flag(due, "ending"),
                                 .eager = fields_flag(due, "eager")};
    cJSON *answer = task->answer;
    cJSON *orders = cJSON_CreateArray();
    struct error reported;

    fields_add(answer, "orders", orders);
    if (ledger_order(task->daemon->ledger, &client, &round, (struct ledger_visitor){add_order, orders},
                     &reported) < 0)
        round.next = clock_wall() + LEDGER_FIRST_RETRY;
    if (ledger_is_unread(task->daemon->ledger))
        fields_add_flag(answer, "unread", true);

    int64_t left = round.next - clock_wall();

    if (round.next)
        fields_add_integer(answer, "next_ms", left > 0 ? left : 0);
}

void session_ledger_order(struct session *session, const cJSON *due, void (*finish)(struct store_task *task))
{
    submit(session, due, find_orders, finish, fields_new("orders"));
}

int session_ledger_due(struct connection *connection, const cJSON *message, struct error *error)
{
    cJSON *answer = fields_new("orders");

    (void)error;
    session_ledger_begin(connection->session);
    if (!connection->session->speaker)
        fields_add_text(
            answer, "wants",
            orphan_destroy_update(connection->session, message, channel_take_fd(connection->channel)));
    submit(connection->session, message, find_orders, send_answer, answer);
    return 0;
}

/* Takes over `text`. */
static void add_warning(struct store_task *task, char *text)
{
    log_notice("%s", text);
    cJSON_AddItemToArray(cJSON_GetObjectItem(task->answer, "warnings"), cJSON_CreateString(text));
    free(text);
}

static void warn_of_overdue(const struct ledger_entry *entry, void *context)
{
    struct store_task *task = context;
    bool lasts = state_database(task->daemon->state) || task->daemon->store_queue;

    add_warning(task, memory_format("the sandbox %s is not destroyed, and %s", entry->id,
                                    lasts ? "is overdue until another session of its server destroys it"
                                          : "with no --state no session will try again"));
}

static void leave(struct store_task *task)
{
    struct ledger *ledger = task->daemon->ledger;
    const cJSON *warnings = cJSON_AddArrayToObject(task->answer, "warnings");

    /* Should this fail, the gate's death does the same. */
    (void)ledger_leave(ledger, task->session_ledger->owner_name, &task->error);
    (void)ledger_list_overdue(ledger, &task->client, (struct ledger_visitor){warn_of_overdue, task},
                              &task->error);
    fields_add_flag(task->answer, "overdue", cJSON_GetArraySize(warnings) > 0);
    fields_add_flag(task->answer, "unstored", ledger_has_unstored_sandbox(ledger));
    if (ledger_is_unread(ledger))
        add_warning(task,
                    memory_format("the ledger cannot be read, so sandboxes of %s that are due may not be "
                                  "destroyed until its next session",
                                  task->client.name));
}

/* A private daemon writes to its gate's stderr itself. It also exits now, and forgets what is not stored. */
static void tell_gate(struct store_task *task)
{
    const cJSON *warnings = fields_get(task->answer, "warnings");
    const cJSON *warning;
    struct connection *connection = task->connection;

    if (!connection)
        return;
    connection->left_sandboxes |=
        fields_flag(task->answer, "overdue") ||
        (connection_owns_daemon(connection) && fields_flag(task->answer, "unstored"));
    cJSON_ArrayForEach(warning, warnings) {
        if (!task->daemon->is_private)
            connection_send_notice(connection, "%s", warning->valuestring);
    }
}

void session_ledger_end(struct session *session)
{
    struct session_ledger *session_ledger = *client_session_ledger(session);

    if (!session_ledger)
        return;
    orphan_destroy_free(TAKE(session_ledger->orphan_destroy));
    submit(session, NULL, leave, tell_gate, cJSON_CreateObject());
}

void session_ledger_free(struct session_ledger *session_ledger)
{
    if (!session_ledger)
        return;
    free(session_ledger->owner_name);
    free(session_ledger);
}
