#include <signal.h>
#include <stdio.h>

#include "base/proc/server_name.h"
#include "base/proc/sudo_user.h"
#include "base/units.h"
#include "cli/common/commands.h"
#include "cli/common/flags.h"
#include "mcp/edit.h"
#include "policy/policy.h"
#include "tools/init/list_tools.h"
#include "tools/init/starter_policy.h"

static int list_tools(char *const *command, int64_t timeout_ms, struct buffer *tools, struct error *error)
{
    CLEANUP(sudo_user_release) struct sudo_user identity = {0};
    struct unfenced_server server;
    int result = sudo_user_read(&identity, error) ?: sudo_user_assume(&identity, error);

    if (result < 0)
        return result;
    result =
        unfenced_server_open(&server, command, timeout_ms, error) ?: list_tools_ask(&server, tools, error);
    unfenced_server_close(&server);
    if (server.signal_number)
        (void)raise(server.signal_number);
    return result;
}

static int print_policy(char *const *command, struct json tools)
{
    CLEANUP(freep) char *name = server_name_from_command(command);
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(policy_freep) struct policy *policy = NULL;
    struct error error;

    starter_policy_add(&text, name, tools);
    if (text.length > POLICY_MAX_SIZE)
        return log_error(EXIT_FAILURE, "a policy for all these tools would be over %d MiB",
                         POLICY_MAX_SIZE >> 20);
    if (policy_parse("policy", text.data, text.length, &policy, &error) < 0)
        return log_error(EXIT_FAILURE, "the server's tools make no valid policy: %s", error.text);
    if (fputs(text.data, stdout) < 0 || fflush(stdout) != 0)
        return log_error(EXIT_FAILURE, "cannot write to stdout: %m");
    return EXIT_SUCCESS;
}

int command_init(int argc, char **argv)
{
    const char *timeout = NULL;
    const struct flag flags[] = {
        {"timeout", "DURATION", "Wait this long for each of the server's replies (60s)", .given = &timeout},
        {0},
    };
    const struct syntax syntax = {
        .usage = "Usage: forkfence init [OPTIONS] -- SERVER [ARGUMENT...]\n\n"
                 "Starts a stdio MCP server, lists its tools, ends it, and prints a starting\n"
                 "policy in YAML. It calls no tool, needs no privilege, and does not fence the\n"
                 "server. Exits with 1 if the tools cannot be listed.\n",
        .flags = flags,
        .fewest = 1,
        .most = -1,
        .missing = "the server's command is missing",
    };
    CLEANUP(buffer_release) struct buffer tools = {0};
    struct error error;
    uint64_t timeout_ms = 60000;
    int status;
    char **command = flags_parse(&syntax, argc, argv, &status);

    if (!command)
        return status;
    if (timeout && (units_parse_duration(timeout, &timeout_ms) < 0 || !timeout_ms))
        return flags_refuse("init", "--timeout takes a duration such as 90s, not \"%s\"", timeout);
    if (list_tools(command, (int64_t)timeout_ms, &tools, &error) < 0)
        return log_error(EXIT_FAILURE, "%s", error.text);
    return print_policy(command, edit_span(&tools));
}
