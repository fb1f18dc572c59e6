#include "daemon/sandboxes/commands.h"

#include <errno.h>

#include "daemon/sandboxes/session_ledger.h"
#include "sandbox/list.h"

static void answer(struct chore *chore)
{
    if (!chore->peer)
        return;
    if (chore->result < 0) {
        peer_fail(chore->peer, chore->error.text);
        return;
    }
    while (chore->answer->child)
        channel_send(chore->peer->channel, cJSON_DetachItemFromArray(chore->answer, 0));
    channel_send(chore->peer->channel, fields_new("done"));
}

static int submit(struct peer *peer, const cJSON *message, void (*run)(struct chore *chore))
{
    clerk_submit(&(struct chore){run, answer, message, cJSON_CreateArray(), peer->daemon, .peer = peer,
                                 .party.uid = peer->caller.uid});
    return 0;
}

static int check_unfenced(const struct peer *peer, struct error *error)
{
    if (peer_is_fenced(peer))
        return error_set(error, -EPERM,
                         "a fenced process may not change the ledger; run this outside the fence");
    return 0;
}

static void list(struct chore *chore)
{
    chore->result =
        ledger_list(chore->daemon->ledger, chore->party.uid, sandbox_list_into(chore->answer), &chore->error);
}

int sandboxes_on_list(struct peer *peer, const cJSON *message, struct error *error)
{
    (void)error;
    return submit(peer, message, list);
}

static void condemn(struct chore *chore)
{
    chore->result = ledger_condemn(chore->daemon->ledger, chore->party.uid, fields_text(chore->message, "id"),
                                   sandbox_list_into(chore->answer), &chore->error);
}

int sandboxes_on_condemn(struct peer *peer, const cJSON *message, struct error *error)
{
    return check_unfenced(peer, error) ?: submit(peer, message, condemn);
}

static void on_forgotten(const struct ledger_entry *entry, void *context)
{
    struct chore *chore = context;
    struct ledger_visitor sandboxes = sandbox_list_into(chore->answer);

    custody_log(chore, "sandbox.destroy", entry->party.session, entry, "forget");
    sandboxes.visit(entry, sandboxes.context);
}

static void forget(struct chore *chore)
{
    chore->result = ledger_forget(chore->daemon->ledger, chore->party.uid, fields_text(chore->message, "id"),
                                  (struct ledger_visitor){on_forgotten, chore}, &chore->error);
}

int sandboxes_on_forget(struct peer *peer, const cJSON *message, struct error *error)
{
    return check_unfenced(peer, error) ?: submit(peer, message, forget);
}
