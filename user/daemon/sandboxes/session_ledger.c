#include "daemon/sandboxes/session_ledger.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "audit/carry_over.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/core/client.h"
#include "daemon/sandboxes/orphan_destroy.h"
#include "policy/rule_names.h"
#include "policy/sandbox.h"
#include "protocol/fields.h"
#include "sandbox/list.h"
#include "sandbox/owner.h"

static_assert(LEDGER_MAX_KINDS == 2 * SANDBOX_MAX_KINDS, "the ceiling's kinds and the user's");

struct ledger_event {
    struct store_task *task;
    const char *event;
    const char *reason; /* NULL: the entry's */
};

struct session_ledger *session_ledger_of(struct client *client)
{
    const struct credentials *gate = &client->session->gate;
    struct session_ledger *ledger = FEATURE_DATA(client, sandboxes_feature);

    if (!ledger) {
        ledger = FEATURE_DATA(client, sandboxes_feature) = memory_new(1, sizeof(*ledger));
        ledger->owner_name = ledger_owner_name(gate->pid, gate->start_time, client->id);
    }
    return ledger;
}

void session_ledger_submit(struct client *client, const struct control_message *message, store_step *run,
                           store_step *finish)
{
    struct store_task task = store_task_of(client, message, run, finish);

    task.context = session_ledger_of(client);
    store_queue_submit(&task);
}

struct ledger_client session_ledger_client(const struct store_task *task)
{
    struct ledger_client client = task->client;

    client.owner_name = ((const struct session_ledger *)task->context)->owner_name;
    return client;
}

/* A gate may send any number, and the ledger adds these to times. */
static int64_t bounded_duration(int64_t milliseconds)
{
    return MIN(MAX(milliseconds, 0), (int64_t)UNITS_MAX_DURATION_MS);
}

static bool read_kind(const struct store_task *task, const struct kind_description *given,
                      struct ledger_kind *kind)
{
    *kind = (struct ledger_kind){
        .name = given->name,
        .ceiling = given->ceiling,
        .max_live = optional_or(given->max_live, -1),
        .observed = task->observe && !given->ceiling,
        .max_time = bounded_duration(given->max_time_ms),
        .one_per_session = given->one_per_session,
        .has_idle_ttl = given->has_idle_ttl,
        .first_use = given->first_use,
    };
    return kind->name && strlen(kind->name) <= SANDBOX_MAX_NAME;
}

size_t session_ledger_read_kinds(const struct store_task *task, const struct kind_description *given,
                                 size_t given_count, struct ledger_kind kinds[static LEDGER_MAX_KINDS])
{
    size_t count = 0;

    for (size_t i = 0; i < given_count && count < LEDGER_MAX_KINDS; i++)
        count += read_kind(task, &given[i], &kinds[count]);
    return count;
}

cJSON *session_ledger_log(struct store_task *task, const char *event, const char *session,
                          const struct ledger_entry *entry, const char *reason)
{
    if (!task->services->audit)
        return NULL;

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
    /* The event loop replaces this with the user whom the uid counts for. */
    fields_add_integer(record, AUDIT_OWNER_KEY, entry->client.uid);
    task->records = task->records ?: cJSON_CreateArray();
    cJSON_AddItemToArray(task->records, record);
    return record;
}

static void log_change(const struct ledger_entry *entry, void *context)
{
    const struct ledger_event *change = context;

    session_ledger_log(change->task, change->event, change->task->client.session, entry,
                       change->reason ?: entry->reason);
}

static int store_created(struct store_task *task, struct ledger_entry *entry,
                         const struct sandbox_message *report, struct error *error)
{
    int64_t ttl = bounded_duration(report->ttl_ms);

    entry->numeric = report->numeric;
    entry->params = report->params;
    entry->expires = ttl > 0 && !entry->kind.observed ? clock_wall() + ttl : 0;
    entry->idle_ttl = entry->kind.observed ? 0 : bounded_duration(report->idle_ttl_ms);
    entry->time_window = entry->kind.observed ? 0 : bounded_duration(report->time_window_ms);
    entry->ends_with_session = report->ends_with_session && !entry->kind.observed;
    return ledger_record(
        task->services->ledger, entry,
        (struct ledger_visitor){log_change, &(struct ledger_event){task, "sandbox.create", NULL}}, error);
}

static int store_renewed(struct store_task *task, const struct ledger_entry *entry, struct error *error)
{
    return ledger_renew_session(
        task->services->ledger, &entry->client, entry->number,
        "the upstream has forgotten the session that created it, so a destroy with no id would reach another "
        "session; " SANDBOX_FORGET_ADVICE,
        (struct ledger_visitor){log_change, &(struct ledger_event){task, "sandbox.overdue", NULL}}, error);
}

static int store(struct store_task *task, const struct sandbox_message *report, struct error *error)
{
    struct ledger *ledger = task->services->ledger;
    struct ledger_entry entry = {session_ledger_client(task), .number = report->number, .id = report->id};
    const char *what = report->what ?: "";
    struct kind_description kind = {report->kind, report->ceiling,
                                    .one_per_session = report->one_per_session};
    struct ledger_event change = {task, "sandbox.destroy", report->reason};
    struct ledger_visitor visitor = {log_change, &change};

    if (text_equal(what, "none"))
        return ledger_release(ledger, &entry.client, entry.number, error);
    if (text_equal(what, "renewed"))
        return store_renewed(task, &entry, error);
    if ((!entry.id && !kind.one_per_session) || !read_kind(task, &kind, &entry.kind))
        return 0;
    if (text_equal(what, "created"))
        return store_created(task, &entry, report, error);
    if (text_equal(what, "gone"))
        return ledger_remove(ledger, &entry.client, &entry.kind, entry.id, visitor, error);
    if (text_equal(what, "used"))
        return ledger_take_back(ledger, &entry.client, &entry.kind, entry.id, error);
    change.event = "sandbox.overdue";
    return ledger_postpone(ledger, &entry.client, &entry.kind, entry.id, report->error, visitor, error);
}

void session_ledger_store(struct store_task *task)
{
    if (store(task, &task->message->sandbox, &task->error) < 0)
        log_notice("the ledger has missed a change to a sandbox of %s: %s", task->client.name,
                   task->error.text);
}

void session_ledger_prepare_slots(struct store_task *task, struct client *client)
{
    task->context = session_ledger_of(client);
}

void session_ledger_reserve_slots(struct store_task *task)
{
    const struct admit_message *admit = &task->message->admit;
    struct admission *admission = &task->admission;
    struct ledger_client client = session_ledger_client(task);
    struct ledger_kind kinds[LEDGER_MAX_KINDS];
    size_t count = session_ledger_read_kinds(task, admit->sandboxes.items, admit->sandboxes.count, kinds);
    CLEANUP(freep) char *rule = NULL;
    struct ledger_refusal refusal = {0};

    if (!count)
        return;
    if (ledger_reserve(task->services->ledger, &client, admit->call.number, kinds, count, &refusal,
                       &task->error) < 0) {
        admission->reason = memory_format("its sandbox could not be counted: %s", task->error.text);
        admission->binding = !kinds[0].observed;
        rule = memory_copy("state");
    } else if (refusal.limit) {
        const struct ledger_kind *full = &kinds[refusal.kind];

        admission->verdict.sandbox = optional_of((int64_t)refusal.kind);
        admission->verdict.sandbox_limit = refusal.limit;
        admission->binding = !full->observed;
        rule = memory_format("%ssandboxes.%s.%s", full->ceiling ? RULE_CEILING_PREFIX : "", full->name,
                             refusal.limit);
    }
    /* A denial that is only observed does not replace an earlier one. */
    if (rule && (admission->binding || !admission->rule)) {
        free(admission->rule);
        admission->rule = TAKE(rule);
    }
}

/* The gate gives the slots back too, but its next call may come first. */
void session_ledger_release_slots(struct store_task *task)
{
    struct ledger_client client = session_ledger_client(task);

    (void)ledger_release(task->services->ledger, &client, task->message->admit.call.number, &task->error);
}

/* What a client leaves behind, as the `result` of its last task. */
enum {
    LEFT_OVERDUE = 1,
    LEFT_UNSTORED = 2,
};

/* Takes over `text`. */
static void add_warning(struct store_task *task, char *text)
{
    log_notice("%s", text);
    cJSON_AddItemToArray(task->report, cJSON_CreateString(text));
    free(text);
}

static void warn_of_overdue(const struct ledger_entry *entry, void *context)
{
    struct store_task *task = context;
    bool lasts = state_database(task->services->state) || task->services->store_queue;
    const char *future =
        lasts ? sandbox_why_unreachable(entry) ?: "is overdue until another session of its server destroys it"
              : "with no --state no session will try again";

    add_warning(task, memory_format("the sandbox %s is not destroyed, and %s", entry->id, future));
}

static void leave(struct store_task *task)
{
    struct ledger *ledger = task->services->ledger;

    task->report = cJSON_CreateArray();
    /* Should this fail, the gate's death does the same. */
    (void)ledger_leave(ledger, session_ledger_client(task).owner_name, &task->error);
    (void)ledger_list_overdue(ledger, &task->client, (struct ledger_visitor){warn_of_overdue, task},
                              &task->error);
    task->result =
        (task->report->child ? LEFT_OVERDUE : 0) | (ledger_has_unstored_sandbox(ledger) ? LEFT_UNSTORED : 0);
    if (ledger_is_unread(ledger))
        add_warning(task,
                    memory_format("the ledger cannot be read, so sandboxes of %s that are due may not be "
                                  "destroyed until its next session",
                                  task->client.name));
}

/* A private daemon writes to its gate's stderr itself. It also exits now, and forgets what is not stored. */
static void tell_gate(struct store_task *task)
{
    struct connection *gate = task->connection;
    const cJSON *warning;

    if (!gate)
        return;
    gate->left_sandboxes |=
        task->result & LEFT_OVERDUE || (connection_owns_daemon(gate) && task->result & LEFT_UNSTORED);
    cJSON_ArrayForEach(warning, task->report) {
        if (!gate->daemon->is_private)
            SEND(gate, OP_NOTICE, .text = warning->valuestring);
    }
}

void session_ledger_end(struct client *client)
{
    struct session_ledger *ledger = FEATURE_DATA(client, sandboxes_feature);

    if (!ledger)
        return;
    orphan_destroy_free(TAKE(ledger->orphan_destroy));
    session_ledger_submit(client, NULL, leave, tell_gate);
}

static void free_context(struct store_task *task)
{
    struct session_ledger *ledger = task->context;

    free(ledger->owner_name);
    free(ledger);
}

/* Tasks that still wait use it, so it is freed by one that comes after them. */
void session_ledger_free(struct client *client)
{
    struct session_ledger *ledger = TAKE(FEATURE_DATA(client, sandboxes_feature));

    if (!ledger)
        return;
    orphan_destroy_free(TAKE(ledger->orphan_destroy));
    store_queue_submit(&(struct store_task){
        .run = free_context, .services = services_of(client->session->daemon), .context = ledger});
}
