#include "base/error.h"
#include "cli/common/actions.h"
#include "cli/common/commands.h"
#include "cli/common/sandbox_query.h"

static const struct query_syntax syntax = {
    .usage = "Usage: forkfence kill [OPTIONS] ID\n\n"
             "Stops a session or a call, by the ID that `forkfence ps` shows, and tells the\n"
             "agent that an operator did. With an ID from `forkfence sandboxes`, has the gate\n"
             "call that sandbox's destroy tool. Exits with 1 if nothing of yours has the ID.\n",
    .missing = "ID is missing",
};

int kill_sandbox(const struct query *query)
{
    CLEANUP(cJSON_Deletep) cJSON *sandboxes = cJSON_CreateArray();
    int status = sandbox_query(query, "condemn", sandboxes);
    const cJSON *sandbox = sandboxes->child;

    if (!sandbox)
        return status
                   ?: log_error(EXIT_FAILURE,
                                "%s not found; `forkfence ps` lists your sessions and calls, and `forkfence "
                                "sandboxes` your sandboxes",
                                query->operand);
    while (sandbox && !fields_text(sandbox, "reason"))
        sandbox = sandbox->next;
    if (!sandbox)
        return log_error(EXIT_FAILURE, "the policy that recorded %s names no destroy tool", query->operand);
    if (!fields_flag(sandbox, "session_live"))
        log_notice("%s will be destroyed as soon as a session of %s runs for the grant %s", query->operand,
                   fields_text(sandbox, "name") ?: "", fields_text(sandbox, "grant") ?: "");
    return EXIT_SUCCESS;
}

int kill_any(const struct query *query)
{
    bool found = false;
    int status = query_search(query, fields_new("kill"), &found);

    return found ? EXIT_SUCCESS : status ?: kill_sandbox(query);
}

int command_kill(int argc, char **argv)
{
    struct query query;
    int status;

    return query_parse(&query, &syntax, argc, argv, &status) ? kill_any(&query) : status;
}
