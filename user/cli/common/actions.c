#include "cli/common/actions.h"

#include "cli/common/sandbox_query.h"
#include "sandbox/list.h"

/* A container comes last, because a recorded sandbox with the same id must get its destroy call. */
int kill_sandbox(const struct query *query)
{
    CLEANUP(cJSON_Deletep) cJSON *sandboxes = cJSON_CreateArray();
    int status = sandbox_query(query, OP_CONDEMN, sandboxes);
    const cJSON *sandbox = sandboxes->child;
    struct error outcome;
    bool found = false;

    if (!sandbox && !status)
        status =
            query_search(query, &(struct control_message){OP_KILL, .target = {query->operand, true}}, &found);
    if (found)
        return EXIT_SUCCESS;
    if (!sandbox)
        return status
                   ?: log_error(EXIT_FAILURE,
                                "%s not found; `forkfence ps` lists your sessions and calls, and `forkfence "
                                "sandboxes` your sandboxes",
                                query->operand);
    if (sandbox_list_explain_kill(sandboxes, query->operand, &outcome) < 0)
        return log_error(EXIT_FAILURE, "%s", outcome.text);
    if (*outcome.text)
        log_notice("%s", outcome.text);
    return EXIT_SUCCESS;
}

int kill_any(const struct query *query)
{
    bool found = false;
    int status = query_search(query, &(struct control_message){OP_KILL, .target.id = query->operand}, &found);

    return found ? EXIT_SUCCESS : status ?: kill_sandbox(query);
}

static int decide(const struct query *query, bool allow)
{
    const char *reason = query->reason && *query->reason ? query->reason : NULL;
    struct control_message request = {OP_DECIDE, .decide = {query->operand, allow, reason}};

    return query_find(query, &request, "`forkfence approvals` lists the calls that await approval");
}

int approve_call(const struct query *query)
{
    return decide(query, true);
}

int deny_call(const struct query *query)
{
    return decide(query, false);
}
