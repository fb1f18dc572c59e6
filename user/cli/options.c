#include "cli/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>

#include "cli/commands.h"
#include "util/text.h"

enum option_id {
    OPTION_TOOL,
    OPTION_POLICY,
    OPTION_LIMIT,
    OPTION_NAME,
    OPTION_GRANT,
    OPTION_AUDIT,
    OPTION_OBSERVE,
    OPTION_NO_PROBE,
    OPTION_STATE,
    OPTION_CGROUP,
    OPTION_SOCKET,
    OPTION_HELP,
    OPTION_COUNT,
};

static const struct option_kind {
    const char *name;
    const char *value; /* NULL for a flag */
    const char *help;
    bool is_private; /* it sets up a private daemon */
} option_kinds[OPTION_COUNT] = {
    [OPTION_TOOL] = {"tool", "NAME", "The tool that the command is a call of"},
    [OPTION_POLICY] = {"policy", "FILE", "Without one, every call is allowed under default limits"},
    [OPTION_LIMIT] = {"limit", "LIST", "For each call, over the policy: processes=200,memory=2Gi"},
    [OPTION_NAME] = {"name", "NAME", "The server's name (default: after its command)"},
    [OPTION_GRANT] = {"grant", "NAME", "Who is calling (default: the user's name)"},
    [OPTION_AUDIT] = {"audit", "FILE", "Append the audit log to FILE", true},
    [OPTION_OBSERVE] = {"observe", NULL, "Decide and log, but deny and kill nothing"},
    [OPTION_NO_PROBE] = {"no-probe", NULL, "Apply call rules alone, with no privilege and no limits", true},
    [OPTION_STATE] = {"state", "DIR", "Keep grant and global counters in DIR", true},
    [OPTION_CGROUP] = {"cgroup", "DIR", "Make the session's cgroup in DIR, not through systemd", true},
    [OPTION_SOCKET] = {"socket", "PATH", "Use the daemon that listens there"},
    [OPTION_HELP] = {"help", NULL, "Show this text"},
};

static enum option_id first_option(const struct options_syntax *syntax)
{
    return syntax->needs_tool ? OPTION_TOOL : OPTION_POLICY;
}

static void print_help(const struct options_syntax *syntax)
{
    (void)printf("%s\nOptions:\n", syntax->usage);
    for (const struct option_kind *kind = option_kinds + first_option(syntax);
         kind < option_kinds + OPTION_COUNT; kind++) {
        CLEANUP(freep) char *form = memory_format("--%s %s", kind->name, kind->value ?: "");

        (void)printf("  %-15s %s\n", form, kind->help);
    }
}

static int take_option(enum option_id id, const char **given, struct resources *limits, struct error *error)
{
    const struct option_kind *kind = &option_kinds[id];

    if (kind->value && !*optarg)
        return error_set(error, -EINVAL, "--%s needs a %s that is not empty", kind->name, kind->value);
    if (id == OPTION_LIMIT)
        return resources_parse_list(limits, optarg, error);
    if (kind->value && given[id])
        return error_set(error, -EINVAL, "--%s is given twice", kind->name);
    given[id] = kind->value ? optarg : kind->name;
    return 0;
}

/* Sets given[id] to each option's value, or to a flag's name. */
static int read_arguments(const struct options_syntax *syntax, int argc, char **argv, const char **given,
                          struct resources *limits, struct error *error)
{
    struct option table[OPTION_COUNT + 1] = {0};

    for (int id = 0; id < OPTION_COUNT; id++)
        table[id] = (struct option){option_kinds[id].name, option_kinds[id].value != NULL, NULL, id};
    opterr = 0;
    while (!given[OPTION_HELP]) {
        const char *argument = argv[optind];
        int id = getopt_long(argc, argv, "+:h", table + first_option(syntax), NULL);

        if (id == -1)
            break;
        if (id == ':' || (id != '?' && optarg && text_equal(optarg, "--")))
            return error_set(error, -EINVAL, "%s needs a value", argument);
        if (id == '?')
            return error_set(error, -EINVAL, "unknown option %s", argument);
        if (take_option(id == 'h' ? OPTION_HELP : (enum option_id)id, given, limits, error) < 0)
            return -EINVAL;
    }
    if (given[OPTION_HELP])
        return 0;
    for (int id = 0; given[OPTION_SOCKET] && id < OPTION_COUNT; id++) {
        if (given[id] && option_kinds[id].is_private)
            return error_set(error, -EINVAL, "--%s is for a private daemon, and cannot go with --socket",
                             option_kinds[id].name);
    }
    if (syntax->needs_tool && !given[OPTION_TOOL])
        return error_set(error, -EINVAL, "--tool NAME is missing");
    return optind < argc ? 0 : error_set(error, -EINVAL, "the command is missing after --");
}

static void warn_of_no_probe(const struct session_options *options)
{
    CLEANUP(buffer_release) struct buffer names = {0};
    struct resources set = {.given = policy_resources_given(options->policy) | options->limits.given};

    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        if (resources_has(&set, resource))
            buffer_add_format(&names, "%s%s",
                              names.length ? ", " : "; not enforced: ", resource_name(resource));
    }
    log_notice("--no-probe: resource limits are off, and only call rules apply%s", buffer_text(&names));
}

bool options_parse(struct options *options, const struct options_syntax *syntax, int argc, char **argv,
                   int *status)
{
    struct session_options *session = &options->session;
    const char *given[OPTION_COUNT] = {0};
    struct error error;

    *status = EXIT_USAGE;
    if (read_arguments(syntax, argc, argv, given, &session->limits, &error) < 0)
        return log_error(false, "%s; see `forkfence %s --help`", error.text, argv[0]);
    if (given[OPTION_HELP]) {
        print_help(syntax);
        *status = EXIT_SUCCESS;
        return false;
    }
    if (!given[OPTION_POLICY])
        session->policy = policy_new();
    else if (policy_load(given[OPTION_POLICY], &session->policy, &error) < 0)
        return log_error(false, "%s", error.text);

    options->tool = given[OPTION_TOOL];
    session->command = argv + optind;
    session->name = given[OPTION_NAME];
    session->grant = given[OPTION_GRANT];
    session->audit_path = given[OPTION_AUDIT];
    session->state_path = given[OPTION_STATE];
    session->cgroup_path = given[OPTION_CGROUP];
    session->socket_path = given[OPTION_SOCKET];
    session->observe = given[OPTION_OBSERVE];
    session->no_probe = given[OPTION_NO_PROBE];
    if (policy_host_resources(session->policy).given)
        log_notice(
            "%s: resources.host is not enforced here: it applies only in the policy of `forkfence daemon`",
            given[OPTION_POLICY]);
    if (session->no_probe)
        warn_of_no_probe(session);
    return true;
}

void options_release(struct options *options)
{
    policy_free(options->session.policy);
}
