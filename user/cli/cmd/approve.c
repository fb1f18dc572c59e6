/* `approve` and `deny`. */
#include "cli/common/actions.h"
#include "cli/common/commands.h"

static const struct query_syntax approve_syntax = {
    .usage = "Usage: forkfence approve [OPTIONS] ID\n\n"
             "Lets a waiting call go, by the ID that `forkfence approvals` shows. Exits with 1\n"
             "if no such call waits, or if you may not approve it.\n",
    .missing = "ID is missing",
};

static const struct query_syntax deny_syntax = {
    .usage = "Usage: forkfence deny [OPTIONS] ID\n\n"
             "Denies a waiting call, by the ID that `forkfence approvals` shows. Exits with 1\n"
             "if no such call waits.\n",
    .missing = "ID is missing",
    .has_reason = true,
};

static int decide(const struct query *query, bool allow)
{
    cJSON *request = fields_new("decide");

    fields_add_flag(request, "allow", allow);
    fields_add_text(request, "reason", query->reason && *query->reason ? query->reason : NULL);
    return query_find(query, request, "`forkfence approvals` lists the calls that await approval");
}

int approve_call(const struct query *query)
{
    return decide(query, true);
}

int deny_call(const struct query *query)
{
    return decide(query, false);
}

int command_approve(int argc, char **argv)
{
    struct query query;
    int status;

    return query_parse(&query, &approve_syntax, argc, argv, &status) ? approve_call(&query) : status;
}

int command_deny(int argc, char **argv)
{
    struct query query;
    int status;

    return query_parse(&query, &deny_syntax, argc, argv, &status) ? deny_call(&query) : status;
}
