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

struct filing {
    struct chore *chore;
    const char *event;
    const char *reason; /* NULL: the entry's */
};

void custody_begin(struct session *session)
{
    struct custody **custody = party_custody(session);

    if (*custody)
        return;
    *custody = memory_new(1, sizeof(**custody));
    (*custody)->owner_name = ledger_owner_name(session->gate.pid, session->gate.start_time,
                                     session->speaker ? session->speaker->id : session->id);
}

static struct ledger_party party_of(const struct chore *chore)
{
    struct ledger_party party = chore->party;

    party.owner_name = chore->custody->owner_name;
    return party;
}

static bool read_kind(const struct chore *chore, const cJSON *item, struct ledger_kind *kind)
{
    *kind = (struct ledger_kind){
        .name = fields_text(item, "kind"),
        .ceiling = fields_flag(item, "ceiling"),
        .max_live = fields_integer(item, "max_live", -1),
        .observed = chore->observe && !fields_flag(item, "ceiling"),
    };
    return kind->name && strlen(kind->name) <= SANDBOX_MAX_NAME;
}

static size_t read_kinds(const struct chore *chore, const cJSON *message,
                         struct ledger_kind kinds[static MAX_KINDS])
{
    const cJSON *items = fields_get(message, "sandboxes");
    const cJSON *item;
    size_t count = 0;

    cJSON_ArrayForEach(item, items)
        count += count < MAX_KINDS && read_kind(chore, item, &kinds[count]);
    return count;
}

void custody_log(struct chore *chore, const char *event, const char *session,
                 const struct ledger_entry *entry, const char *reason)
{
    if (!chore->daemon->audit)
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
    chore->records = chore->records ?: cJSON_CreateArray();
    cJSON_AddItemToArray(chore->records, record);
}

static void on_filed(const struct ledger_entry *entry, void *context)
{
    const struct filing *filing = context;

    custody_log(filing->chore, filing->event, filing->chore->party.session, entry,
                filing->reason ?: entry->reason);
}

static int store_created(struct chore *chore, struct ledger_entry *entry, const cJSON *report,
                         struct error *error)
{
    int64_t ttl = fields_integer(report, "ttl_ms", 0);

    entry->numeric = fields_flag(report, "numeric");
    entry->params = fields_text(report, "params");
    entry->expires = ttl > 0 && !entry->kind.observed ? clock_wall() + ttl : 0;
    entry->ends_with_session = fields_flag(report, "ends") && !entry->kind.observed;
    return ledger_record(chore->daemon->ledger, entry,
                         (struct ledger_visitor){on_filed, &(struct filing){chore, "sandbox.create", NULL}},
                         error);
}

static int store(struct chore *chore, const cJSON *report, struct error *error)
{
    struct ledger *ledger = chore->daemon->ledger;
    struct ledger_entry entry = {party_of(chore), .number = fields_integer(report, "n", 0),
                                 .id = fields_text(report, "id")};
    const char *what = fields_text(report, "what") ?: "";
    struct filing filing = {chore, "sandbox.destroy", fields_text(report, "reason")};
    struct ledger_visitor visitor = {on_filed, &filing};

    if (text_equal(what, "none"))
        return ledger_release(ledger, &entry.party, entry.number, error);
    if (!entry.id || !read_kind(chore, report, &entry.kind))
        return 0;
    if (text_equal(what, "created"))
        return store_created(chore, &entry, report, error);
    if (text_equal(what, "gone"))
        return ledger_remove(ledger, &entry.party, &entry.kind, entry.id, visitor, error);
    filing.event = "sandbox.overdue";
    return ledger_postpone(ledger, &entry.party, &entry.kind, entry.id, fields_text(report, "error"), visitor,
                           error);
}

static void file_report(struct chore *chore)
{
    if (store(chore, chore->message, &chore->error) < 0)
        log_notice("the ledger has missed a change to a sandbox of %s: %s", chore->party.name,
                   chore->error.text);
}

static void submit(struct session *session, const cJSON *message, void (*run)(struct chore *chore),
                   void (*finish)(struct chore *chore), cJSON *answer)
{
    custody_begin(session);

    struct chore chore = chore_of(session, message, run, finish);

    chore.answer = answer;
    clerk_submit(&chore);
}

static void send_answer(struct chore *chore)
{
    if (chore->peer)
        channel_send(chore->peer->channel, TAKE(chore->answer));
}

void custody_store(struct session *session, const cJSON *report)
{
    submit(session, report, file_report, NULL, NULL);
}

int custody_report(struct peer *peer, const cJSON *message, struct error *error)
{
    static const char *const texts[] = {"id", "params", "error", "reason"};

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        if (strlen(fields_text(message, texts[i]) ?: "") > LONGEST_TEXT)
            return error_set(error, -E2BIG, "a sandbox's %s is longer than %d bytes", texts[i], LONGEST_TEXT);
    }
    submit(peer->session, message, file_report, send_answer, fields_new("noted"));
    return 0;
}

char *custody_reserve(struct chore *chore, bool *binding)
{
    const cJSON *admit = chore->message;
    cJSON *verdict = chore->answer;
    struct ledger_kind kinds[MAX_KINDS];
    size_t count = read_kinds(chore, admit, kinds);
    struct error error;
    int full = -1;

    if (!count)
        return NULL;

    struct ledger_party party = party_of(chore);

    if (ledger_reserve(chore->daemon->ledger, &party, fields_integer(admit, "n", 0), kinds, count, &full,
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

void custody_release(struct chore *chore)
{
    const cJSON *admit = chore->message;

    if (!cJSON_GetArraySize(fields_get(admit, "sandboxes")))
        return;

    struct ledger_party party = party_of(chore);
    struct error reported;

    /* The gate gives them back too, but its next call may come first. */
    (void)ledger_release(chore->daemon->ledger, &party, fields_integer(admit, "n", 0), &reported);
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

static void find_orders(struct chore *chore)
{
    const cJSON *due = chore->message;
    struct ledger_party party = party_of(chore);
    struct ledger_kind kinds[MAX_KINDS];
    struct ledger_round round = {kinds, read_kinds(chore, due, kinds), fields_flag(due, "ending"),
                                 .eager = fields_flag(due, "eager")};
    cJSON *answer = chore->answer;
    cJSON *orders = cJSON_CreateArray();
    struct error reported;

    fields_add(answer, "orders", orders);
    if (ledger_order(chore->daemon->ledger, &party, &round, (struct ledger_visitor){add_order, orders},
                     &reported) < 0)
        round.next = clock_wall() + LEDGER_FIRST_RETRY;
    if (ledger_is_unread(chore->daemon->ledger))
        fields_add_flag(answer, "unread", true);

    int64_t left = round.next - clock_wall();

    if (round.next)
        fields_add_integer(answer, "next_ms", left > 0 ? left : 0);
}

void custody_order(struct session *session, const cJSON *due, void (*finish)(struct chore *chore))
{
    submit(session, due, find_orders, finish, fields_new("orders"));
}

int custody_due(struct peer *peer, const cJSON *message, struct error *error)
{
    cJSON *answer = fields_new("orders");

    (void)error;
    custody_begin(peer->session);
    if (!peer->session->speaker)
        fields_add_text(answer, "wants",
                        estate_update(peer->session, message, channel_take_fd(peer->channel)));
    submit(peer->session, message, find_orders, send_answer, answer);
    return 0;
}

/* Takes over `text`. */
static void add_warning(struct chore *chore, char *text)
{
    log_notice("%s", text);
    cJSON_AddItemToArray(cJSON_GetObjectItem(chore->answer, "warnings"), cJSON_CreateString(text));
    free(text);
}

static void warn_of_overdue(const struct ledger_entry *entry, void *context)
{
    struct chore *chore = context;
    bool lasts = state_database(chore->daemon->state) || chore->daemon->clerk;

    add_warning(chore, memory_format("the sandbox %s is not destroyed, and %s", entry->id,
                                     lasts ? "is overdue until another session of its server destroys it"
                                           : "with no --state no session will try again"));
}

static void leave(struct chore *chore)
{
    struct ledger *ledger = chore->daemon->ledger;
    const cJSON *warnings = cJSON_AddArrayToObject(chore->answer, "warnings");

    /* Should this fail, the gate's death does the same. */
    (void)ledger_leave(ledger, chore->custody->owner_name, &chore->error);
    (void)ledger_list_overdue(ledger, &chore->party, (struct ledger_visitor){warn_of_overdue, chore},
                              &chore->error);
    fields_add_flag(chore->answer, "overdue", cJSON_GetArraySize(warnings) > 0);
    fields_add_flag(chore->answer, "unstored", ledger_has_unstored_sandbox(ledger));
    if (ledger_is_unread(ledger))
        add_warning(chore,
                    memory_format("the ledger cannot be read, so sandboxes of %s that are due may not be "
                                  "destroyed until its next session",
                                  chore->party.name));
}

/* A private daemon writes to its gate's stderr itself. It also exits now, and forgets what is not stored. */
static void tell_gate(struct chore *chore)
{
    const cJSON *warnings = fields_get(chore->answer, "warnings");
    const cJSON *warning;
    struct peer *peer = chore->peer;

    if (!peer)
        return;
    peer->left_sandboxes |= fields_flag(chore->answer, "overdue") ||
                            (peer_owns_daemon(peer) && fields_flag(chore->answer, "unstored"));
    cJSON_ArrayForEach(warning, warnings) {
        if (!chore->daemon->is_private)
            peer_notice(peer, "%s", warning->valuestring);
    }
}

void custody_end(struct session *session)
{
    struct custody *custody = *party_custody(session);

    if (!custody)
        return;
    estate_free(TAKE(custody->estate));
    submit(session, NULL, leave, tell_gate, cJSON_CreateObject());
}

void custody_free(struct custody *custody)
{
    if (!custody)
        return;
    free(custody->owner_name);
    free(custody);
}
