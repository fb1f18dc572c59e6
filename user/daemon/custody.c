#include "daemon/custody.h"

#include <errno.h>
#include <inttypes.h>

#include "control/fields.h"
#include "daemon/estate.h"
#include "sandbox/holder.h"
#include "util/clock.h"
#include "util/text.h"

enum {
    MAX_KINDS = 2 * SANDBOX_MAX_KINDS, /* the ceiling's and the user's */
    MAX_BACKLOG = 1024,
    LONGEST_TEXT = 16384,
};

struct filing {
    struct session *session;
    const char *event;
    const char *reason; /* NULL: the entry's */
};

static struct ledger_party party_of(struct session *session)
{
    if (!session->custody) {
        session->custody = memory_new(1, sizeof(*session->custody));
        session->custody->holder = holder_name(session->gate.pid, session->gate.start_time, session->id);
        session->custody->backlog = cJSON_CreateArray();
    }
    return (struct ledger_party){session->uid, session->name, session->grant, session->id,
                                 session->custody->holder};
}

static bool read_kind(const struct session *session, const cJSON *item, struct ledger_kind *kind)
{
    *kind = (struct ledger_kind){
        .name = fields_text(item, "kind"),
        .ceiling = fields_flag(item, "ceiling"),
        .max_live = fields_integer(item, "max_live", -1),
        .observed = session->observe && !fields_flag(item, "ceiling"),
    };
    return kind->name && strlen(kind->name) <= SANDBOX_MAX_NAME;
}

static size_t read_kinds(const struct session *session, const cJSON *message,
                         struct ledger_kind kinds[static MAX_KINDS])
{
    const cJSON *items = fields_get(message, "sandboxes");
    const cJSON *item;
    size_t count = 0;

    cJSON_ArrayForEach(item, items)
        count += count < MAX_KINDS && read_kind(session, item, &kinds[count]);
    return count;
}

void custody_log(struct daemon *daemon, const char *event, const char *session,
                 const struct ledger_entry *entry, const char *reason)
{
    if (!daemon->audit)
        return;

    CLEANUP(freep) char *call = memory_format("%s-%" PRId64, entry->party.session, entry->number);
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
    audit_write(daemon->audit, record);
}

static void on_filed(const struct ledger_entry *entry, void *context)
{
    const struct filing *filing = context;

    custody_log(filing->session->daemon, filing->event, filing->session->id, entry,
                filing->reason ?: entry->reason);
}

static int store_created(struct session *session, struct ledger_entry *entry, const cJSON *report,
                         struct error *error)
{
    int64_t ttl = fields_integer(report, "ttl_ms", 0);

    entry->numeric = fields_flag(report, "numeric");
    entry->params = fields_text(report, "params");
    entry->expires = ttl > 0 && !entry->kind.observed ? clock_wall() + ttl : 0;
    entry->ends_with_session = fields_flag(report, "ends") && !entry->kind.observed;
    return ledger_record(session->daemon->ledger, entry,
                         (struct ledger_visitor){on_filed, &(struct filing){session, "sandbox.create", NULL}},
                         error);
}

static int store(struct session *session, const cJSON *report, struct error *error)
{
    struct ledger *ledger = session->daemon->ledger;
    struct ledger_entry entry = {party_of(session), .number = fields_integer(report, "n", 0),
                                 .id = fields_text(report, "id")};
    const char *what = fields_text(report, "what") ?: "";
    struct filing filing = {session, "sandbox.destroy", fields_text(report, "reason")};
    struct ledger_visitor visitor = {on_filed, &filing};

    if (text_equal(what, "none"))
        return ledger_release(ledger, &entry.party, entry.number, error);
    if (!entry.id || !read_kind(session, report, &entry.kind))
        return 0;
    if (text_equal(what, "created"))
        return store_created(session, &entry, report, error);
    if (text_equal(what, "gone"))
        return ledger_remove(ledger, &entry.party, &entry.kind, entry.id, visitor, error);
    filing.event = "sandbox.overdue";
    return ledger_postpone(ledger, &entry.party, &entry.kind, entry.id, fields_text(report, "error"), visitor,
                           error);
}

static void store_backlog(struct session *session)
{
    cJSON *backlog = session->custody->backlog;
    struct error reported;

    while (backlog->child && store(session, backlog->child, &reported) == 0)
        cJSON_DeleteItemFromArray(backlog, 0);
}

static void give_up(struct session *session, const cJSON *report)
{
    if (text_equal(fields_text(report, "what") ?: "", "created"))
        log_notice("the sandbox %s of %s could not be written to the ledger; destroy it yourself",
                   fields_text(report, "id") ?: "", session->name);
}

void custody_store(struct session *session, const cJSON *report)
{
    (void)party_of(session);
    if (cJSON_GetArraySize(session->custody->backlog) < MAX_BACKLOG)
        cJSON_AddItemToArray(session->custody->backlog, cJSON_Duplicate(report, true));
    else
        give_up(session, report);
    store_backlog(session);
}

int custody_report(struct peer *peer, const cJSON *message, struct error *error)
{
    static const char *const texts[] = {"id", "params", "error", "reason"};

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        if (strlen(fields_text(message, texts[i]) ?: "") > LONGEST_TEXT)
            return error_set(error, -E2BIG, "a sandbox's %s is longer than %d bytes", texts[i], LONGEST_TEXT);
    }
    custody_store(peer->session, message);
    channel_send(peer->channel, fields_new("noted"));
    return 0;
}

char *custody_reserve(struct session *session, const cJSON *admit, cJSON *verdict, bool *binding)
{
    struct ledger_kind kinds[MAX_KINDS];
    size_t count = read_kinds(session, admit, kinds);
    struct error error;
    int full = -1;

    if (!count)
        return NULL;

    struct ledger_party party = party_of(session);

    store_backlog(session);
    if (ledger_reserve(session->daemon->ledger, &party, fields_integer(admit, "n", 0), kinds, count, &full,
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

void custody_release(struct session *session, const cJSON *admit)
{
    if (!cJSON_GetArraySize(fields_get(admit, "sandboxes")))
        return;

    struct ledger_party party = party_of(session);
    struct error reported;

    /* The gate gives them back too, but its next call may come first. */
    (void)ledger_release(session->daemon->ledger, &party, fields_integer(admit, "n", 0), &reported);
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

cJSON *custody_order(struct session *session, const cJSON *due)
{
    struct ledger_party party = party_of(session);
    struct ledger_kind kinds[MAX_KINDS];
    struct ledger_round round = {kinds, read_kinds(session, due, kinds), fields_flag(due, "ending"),
                                 .eager = fields_flag(due, "eager")};
    cJSON *answer = fields_new("orders");
    cJSON *orders = cJSON_CreateArray();
    struct error reported;

    store_backlog(session);
    fields_add(answer, "orders", orders);
    if (ledger_order(session->daemon->ledger, &party, &round, (struct ledger_visitor){add_order, orders},
                     &reported) < 0)
        round.next = clock_wall() + LEDGER_FIRST_RETRY;

    int64_t left = round.next - clock_wall();

    if (round.next)
        fields_add_integer(answer, "next_ms", left > 0 ? left : 0);
    return answer;
}

int custody_due(struct peer *peer, const cJSON *message, struct error *error)
{
    cJSON *answer = custody_order(peer->session, message);

    (void)error;
    fields_add_text(answer, "wants", estate_update(peer->session, message, channel_take_fd(peer->channel)));
    channel_send(peer->channel, answer);
    return 0;
}

static void warn_if_overdue(const struct ledger_entry *entry, void *context)
{
    (void)context;
    if (entry->reason)
        log_notice("the sandbox %s is not destroyed, and with no --state no session will try again",
                   entry->id);
}

void custody_end(struct session *session)
{
    struct custody *custody = session->custody;
    struct error reported;

    if (!custody)
        return;
    estate_free(TAKE(custody->estate));
    store_backlog(session);
    for (; custody->backlog->child; cJSON_DeleteItemFromArray(custody->backlog, 0))
        give_up(session, custody->backlog->child);
    /* Should this fail, the gate's death does the same. */
    (void)ledger_leave(session->daemon->ledger, custody->holder, &reported);
    if (!state_database(session->daemon->state))
        (void)ledger_list(session->daemon->ledger, session->uid,
                          (struct ledger_visitor){warn_if_overdue, NULL}, &reported);
}

void custody_free(struct custody *custody)
{
    if (!custody)
        return;
    estate_free(custody->estate);
    cJSON_Delete(custody->backlog);
    free(custody->holder);
    free(custody);
}
