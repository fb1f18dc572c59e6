#include "daemon/conn/opening.h"

#include <errno.h>
#include <string.h>

enum {
    LONGEST_NAME = 256,
};

int opening_read(struct connection *connection, const struct open_message *open,
                 struct session_request *request, struct error *error)
{
    *request = (struct session_request){
        .gate = &connection->credentials,
        .pod = connection->pod,
        .name = open->name,
        .grant = open->grant,
        .command = open->command,
        .helpers = open->policy.helpers,
        .resources = open->policy.resources,
        .observe = open->observe,
    };
    if (!connection->is_gate || connection->opened)
        return error_set(error, -EPROTO, "this connection takes no further session");
    if (connection->credentials.pidfd < 0)
        return error_set(error, -ESRCH, "the daemon cannot see this process: run both in one pid namespace");
    if (!open->name || !open->grant || strlen(open->name) > LONGEST_NAME ||
        strlen(open->grant) > LONGEST_NAME)
        return error_set(error, -EINVAL, "a session needs a name and a grant of at most %d bytes",
                         LONGEST_NAME);
    connection->opened = true;
    return 0;
}

void opening_answer(struct connection *connection)
{
    const struct daemon *daemon = connection->daemon;
    struct control_message answer = {
        .op = OP_OPENED,
        .opened.session = connection->session->id,
        .opened.mechanism = daemon->probe ? daemon->probe->mechanism->name : "none",
        .opened.full_ledger = true,
        .opened.watched = services_of(daemon)->is_watched,
        .opened.takes_reports = services_of(daemon)->is_watched,
        .opened.ceiling = connection->session->user->ceiling,
    };

    connection_send_with_ceiling(connection, &answer);
}
