#include "cli/commands.h"
#include "cli/options.h"
#include "cli/status.h"
#include "gate/relay.h"

static const struct options_syntax syntax = {
    .usage = "Usage: forkfence run [OPTIONS] -- SERVER [ARGUMENT...]\n\n"
             "Runs a stdio MCP server, applies the policy to its tool calls, and holds the\n"
             "processes of each call to its limits. Exits as the server did, or with 2 if the\n"
             "server was not started.\n",
};

int command_run(int argc, char **argv)
{
    CLEANUP(options_release) struct options options = {0};
    struct session session;
    int status;

    if (!options_parse(&options, &syntax, argc, argv, &status))
        return status;
    if (session_open(&session, &options.session))
        relay_run(&session);
    return status_pass_on(session_end(&session));
}
