#include "cli/common/actions.h"
#include "cli/common/commands.h"

static const struct query_syntax syntax = {
    .usage = "Usage: forkfence kill [OPTIONS] ID\n\n"
             "Stops a session or a call, by the ID that `forkfence ps` shows, and tells the\n"
             "agent that an operator did. With an ID from `forkfence sandboxes`, has the gate\n"
             "call that sandbox's destroy tool. Exits with 1 if nothing of yours has the ID.\n",
    .missing = "ID is missing",
};

int command_kill(int argc, char **argv)
{
    struct query query;
    int status;

    return query_parse(&query, &syntax, argc, argv, &status) ? kill_any(&query) : status;
}
