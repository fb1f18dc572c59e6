#include "transport/stdio/run.h"
#include "cli/common/commands.h"
#include "cli/common/exit_status.h"
#include "cli/common/upstream_flags.h"
#include "transport/upstream/run.h"

int command_run(int argc, char **argv)
{
    CLEANUP(options_release) struct options options = {0};
    CLEANUP(destination_release) struct destination destination = {0};
    struct upstream_flags upstream = {0};
    const struct flag flags[] = {UPSTREAM_FLAGS(upstream), {0}};
    const struct options_syntax syntax = {
        .usage = "Usage: forkfence run [OPTIONS] -- SERVER [ARGUMENT...]\n"
                 "       forkfence run [OPTIONS] --upstream URL\n\n"
                 "Runs a stdio MCP server, applies the policy to its tool calls, and holds the\n"
                 "processes of each call to its limits. Exits as the server did, or with 2 if the\n"
                 "server was not started. With --upstream, relays to a remote server instead.\n",
        .own_flags = flags,
        .may_lack_command = true,
    };
    struct gate_session session;
    char *words[2];
    int status;

    if (!options_parse(&options, &syntax, argc, argv, &status))
        return status;
    if (!upstream.url && !options.session.command[0])
        return flags_refuse("run", "the command is missing after --");
    if (upstream.url && options.session.command[0])
        return flags_refuse("run", "--upstream cannot go with a command; `forkfence proxy` takes both");
    status = upstream_read(&upstream, "run", &destination);
    if (!status && upstream.url)
        status = upstream_set_remote(&options.session, "run", &destination, words);
    if (status)
        return status;
    if (upstream.url)
        options_set_unenforced(&options.session, 1U << RESOURCE_SHUTDOWN_GRACE,
                               "the upstream has no input to close");

    bool open = gate_session_open(&session, &options.session);

    if (open && upstream.url)
        upstream_run(&session, &destination);
    else if (open)
        stdio_run(&session);
    return exit_status_pass_on(gate_session_end(&session));
}
