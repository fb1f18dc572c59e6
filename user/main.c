#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/error.h"
#include "base/proc/descriptors.h"
#include "base/text.h"
#include "cli/common/commands.h"
#include "daemon/dashboard/listener/listener.h"
#include "transport/agent/shell.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary; /* NULL for one that only forkfence itself starts */
} commands[] = {
    {"run", command_run, "Fence a stdio MCP server"},
    {"exec", command_exec, "Run one command as a call of a tool"},
    {"agent", command_agent, "Limit each command that a whole agent starts"},
    {"hook", command_hook, "Judge an agent's tool call, or install its hooks"},
    {"proxy", command_proxy, "Serve and fence an MCP server over HTTP"},
    {"attach", command_attach, "Watch or limit a server that is already running"},
    {"daemon", command_daemon, "Run the host's daemon"},
    {DASHBOARD_COMMAND, dashboard_listener_run, NULL},
    {"wrap", command_wrap, "Put the gate before the servers of a client's config"},
    {"init", command_init, "Print a starting policy for a server's tools"},
    {"learn", command_learn, "Print a policy that fits the calls in an audit log"},
    {"check", command_check, "Validate a policy, decide one call, or replay a log"},
    {"ps", command_ps, "List sessions, calls and processes"},
    {"top", command_top, "Watch them live, with approvals and recent stops"},
    {"events", command_events, "Print or follow the audit log"},
    {"report", command_report, "Sum what was used, by user, server or tool"},
    {"sandboxes", command_sandboxes, "List the sandboxes that calls have created"},
    {"kill", command_kill, "Stop a session, a call or a sandbox"},
    {"reload", command_reload, "Have a session read its policy file again"},
    {"approvals", command_approvals, "List the calls that await approval"},
    {"approve", command_approve, "Let a waiting call go"},
    {"deny", command_deny, "Deny a waiting call"},
    {"dashboard", command_dashboard, "Print a link to the dashboard"},
    {"doctor", command_doctor, "Show what this machine can enforce"},
    {"rule-gate", command_rule_gate, NULL},
};

static void print_usage(FILE *stream)
{
    (void)fputs("Usage: forkfence COMMAND [OPTIONS]\n\n"
                "Charges every process that an MCP tool call starts to that call, holds it to\n"
                "the call's limits, and stops it when the session ends.\n\nCommands:\n",
                stream);
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (commands[i].summary)
            (void)fprintf(stream, "  %-10s %s\n", commands[i].name, commands[i].summary);
    }
    (void)fputs("\nOptions:\n"
                "  --help     Show this text; `forkfence COMMAND --help` shows a command's\n"
                "  --version  Show the version\n",
                stream);
}

/* A closed standard descriptor would be taken by the next socket or log, and be written to by mistake. */
static int open_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return log_error(-errno, "cannot open /dev/null: %m");
    }
    return 0;
}

int main(int argc, char **argv)
{
    struct error error;

    if (argc && shell_is_invoked(argv[0]))
        return shell_run(argv);
    if (open_standard_descriptors() < 0)
        return EXIT_FAILURE;
    if (log_read_level(&error) < 0)
        return log_error(EXIT_USAGE, "%s", error.text);
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    if (text_equal(argv[1], "--help") || text_equal(argv[1], "-h")) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (text_equal(argv[1], "--version")) {
        (void)puts("forkfence " FORKFENCE_VERSION);
        return EXIT_SUCCESS;
    }
    if (!descriptors_to_spare())
        return log_error(EXIT_USAGE, "fewer than %d more files can be opened: raise the limit (ulimit -n)",
                         DESCRIPTORS_SPARE);
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (text_equal(argv[1], commands[i].name))
            return commands[i].run(argc - 1, argv + 1);
    }
    return log_error(EXIT_USAGE, "unknown command \"%s\"; `forkfence --help` lists the commands", argv[1]);
}
