#include "daemon/dashboard/subscriber.h"

#include <errno.h>

#include "daemon/conn/connection.h"
#include "protocol/fields.h"

int onlooker_on_tool(struct peer *peer, const cJSON *message, struct error *error)
{
    struct onlooker *onlooker = peer->daemon->onlooker;

    (void)error;
    if (onlooker && peer->session)
        onlooker->hear_gate(onlooker, peer->session, message);
    return 0;
}

int onlooker_on_dashboard(struct peer *peer, const cJSON *message, struct error *error)
{
    struct onlooker *onlooker = peer->daemon->onlooker;
    CLEANUP(cJSON_Deletep) cJSON *done = fields_new("done");

    (void)message;
    if (onlooker && peer_is_fenced(peer))
        return error_set(error, -EPERM,
                         "a fenced process may not open the dashboard; run this outside the fence");

    int r = onlooker ? onlooker->invite(onlooker, peer, done, error) : 0;

    if (r == 0)
        channel_send(peer->channel, TAKE(done));
    return r;
}
