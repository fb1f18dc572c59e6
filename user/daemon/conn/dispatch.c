#include "daemon/conn/dispatch.h"

#include <errno.h>

#include "daemon/conn/store_queue.h"

/* A gate of another version may mean anything by the other members, so this is checked before them. */
static bool has_other_version(const struct control_message *message)
{
    return (message->op == OP_OPEN && message->open.version != CONTROL_VERSION) ||
           (message->op == OP_RESUME && message->resume.open.version != CONTROL_VERSION);
}

/* These show or change all that is a user's, and a pod's user is its whole namespace. */
static bool reaches_beyond_pod(enum control_op op)
{
    return op == OP_STOPS || op == OP_EVENTS || op == OP_SANDBOXES || op == OP_FORGET || op == OP_DASHBOARD ||
           op == OP_REPORT;
}

int dispatch_request(struct connection *connection, const struct control_message *message,
                     const struct error *fault, struct error *error)
{
    struct control_request request = {message, connection, connection->session, NULL};
    request_handler *handle = services_of(connection->daemon)->handlers[message->op];

    /* The calls that were made under a loan are older than this message. */
    if (request.session && message->op != OP_LOAN_USED)
        lent_budget_end(request.session);
    if (connection->store_tasks >= STORE_QUEUE_MAX_TASKS)
        return error_set(error, -ENOBUFS, "%d requests wait for the store of --counters",
                         STORE_QUEUE_MAX_TASKS);
    if (message->op == OP_UNKNOWN)
        return error_set(error, -EPROTO, "%s", fault->text);

    const struct control_op_info *info = control_op_info(message->op);

    log_debug("request \"%s\" from process %d", info->name, connection->credentials.pid);
    if (!handle)
        return error_set(error, -EPROTO, "the daemon does not know the request \"%s\"", info->name);
    if (connection->is_rule_gate && (message->op == OP_CLOSE || message->op == OP_AGENT))
        return error_set(error, -EPERM, "a rule gate may not send \"%s\"", info->name);
    /* `kill` asks this about each id that is no session's or call's. */
    if (connection->pod && message->op == OP_CONDEMN)
        return error_set(error, -EPERM, "this pod has no session or call with that id");
    if (connection->pod && reaches_beyond_pod(message->op))
        return error_set(error, -EPERM, "a pod may not ask for \"%s\": run this in the daemon's own pod",
                         info->name);
    if (info->needs_session && !request.session)
        return error_set(error, -EPROTO, "\"%s\" needs an open session", info->name);
    if (has_other_version(message))
        return error_set(error, -EPROTO,
                         "the daemon is version " FORKFENCE_VERSION ", and this gate differs");
    /* A `tool` decides nothing, so a bad one is not worth a session. */
    if (fault)
        return message->op == OP_TOOL ? 0 : error_set(error, -EINVAL, "%s", fault->text);

    int r = request.session ? client_get(request.session, message->client.number, message->client.grant,
                                         &request.client, error)
                            : 0;

    return r ?: handle(&request, error);
}
