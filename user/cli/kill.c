#include "cli/commands.h"
#include "cli/query.h"

static const struct query_syntax syntax = {
    .usage = "Usage: forkfence kill [OPTIONS] ID\n\n"
             "Stops a session or a call, by the ID that `forkfence ps` shows, and tells the\n"
             "agent that an operator did. Exits with 1 if you have no such session or call.\n",
    .missing = "ID is missing",
};

int command_kill(int argc, char **argv)
{
    struct query query;
    int status;

    if (!query_parse(&query, &syntax, argc, argv, &status))
        return status;
    return query_find(&query, fields_new("kill"), "`forkfence ps` lists your sessions and calls");
}
