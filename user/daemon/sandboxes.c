#include "daemon/sandboxes.h"

#include <errno.h>

#include "daemon/custody.h"
#include "sandbox/roll.h"

struct forgetting {
    struct daemon *daemon;
    struct ledger_visitor roll;
};

int sandboxes_list(struct daemon *daemon, uid_t uid, cJSON *descriptions, struct error *error)
{
    return ledger_list(daemon->ledger, uid, roll_into(descriptions), error);
}

static int answer(struct peer *peer, cJSON *descriptions)
{
    while (descriptions->child)
        channel_send(peer->channel, cJSON_DetachItemFromArray(descriptions, 0));
    channel_send(peer->channel, fields_new("done"));
    return 0;
}

static int check_unfenced(const struct peer *peer, struct error *error)
{
    if (peer_is_fenced(peer))
        return error_set(error, -EPERM,
                         "a fenced process may not change the ledger; run this outside the fence");
    return 0;
}

int sandboxes_on_list(struct peer *peer, const cJSON *message, struct error *error)
{
    CLEANUP(cJSON_Deletep) cJSON *found = cJSON_CreateArray();

    (void)message;
    return sandboxes_list(peer->daemon, peer->caller.uid, found, error) ?: answer(peer, found);
}

int sandboxes_on_condemn(struct peer *peer, const cJSON *message, struct error *error)
{
    CLEANUP(cJSON_Deletep) cJSON *found = cJSON_CreateArray();

    return check_unfenced(peer, error)
               ?: ledger_condemn(peer->daemon->ledger, peer->caller.uid, fields_text(message, "id"),
                                 roll_into(found), error)
               ?: answer(peer, found);
}

static void on_forgotten(const struct ledger_entry *entry, void *context)
{
    struct forgetting *forgetting = context;

    custody_log(forgetting->daemon, "sandbox.destroy", entry->party.session, entry, "forget");
    forgetting->roll.visit(entry, forgetting->roll.context);
}

int sandboxes_on_forget(struct peer *peer, const cJSON *message, struct error *error)
{
    CLEANUP(cJSON_Deletep) cJSON *found = cJSON_CreateArray();
    struct forgetting forgetting = {peer->daemon, roll_into(found)};

    return check_unfenced(peer, error)
               ?: ledger_forget(peer->daemon->ledger, peer->caller.uid, fields_text(message, "id"),
                                (struct ledger_visitor){on_forgotten, &forgetting}, error)
               ?: answer(peer, found);
}
