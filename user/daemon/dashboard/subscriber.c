#include "daemon/dashboard/subscriber.h"

#include <errno.h>

#include "daemon/conn/connection.h"
#include "protocol/fields.h"

int subscriber_on_tool(struct connection *connection, const cJSON *message, struct error *error)
{
    struct subscriber *subscriber = connection->daemon->subscriber;

    (void)error;
    if (subscriber && connection->session)
        subscriber->hear_gate(subscriber, connection->session, message);
    return 0;
}

int subscriber_on_dashboard(struct connection *connection, const cJSON *message, struct error *error)
{
    struct subscriber *subscriber = connection->daemon->subscriber;
    CLEANUP(cJSON_Deletep) cJSON *done = fields_new("done");

    (void)message;
    if (subscriber && connection_is_fenced(connection))
        return error_set(error, -EPERM,
                         "a fenced process may not open the dashboard; run this outside the fence");

    int r = subscriber ? subscriber->invite(subscriber, connection, done, error) : 0;

    if (r == 0)
        channel_send(connection->channel, TAKE(done));
    return r;
}
