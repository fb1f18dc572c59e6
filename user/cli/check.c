#include <errno.h>
#include <getopt.h>
#include <stdio.h>

#include "cli/commands.h"
#include "policy/describe.h"
#include "util/text.h"

enum {
    EXIT_DENIED = 1,
};

static const char usage[] =
    "Usage: forkfence check POLICY [--call TOOL [--args JSON]]\n\n"
    "Validates a policy and shows its effective limits, or decides one call as if it\n"
    "were the first. It needs no privilege, and counts nothing.\n\n"
    "Options:\n"
    "  --call TOOL  Decide a call of this tool\n"
    "  --args JSON  The call's arguments, as a JSON object\n"
    "  --help       Show this text\n\n"
    "Exit status: 0 valid or allowed, 1 denied, 2 invalid.\n";

#define SEE_HELP "; see `forkfence check --help`"

struct check {
    const char *path;
    const char *tool;
    struct json arguments;
    bool help;
};

static int check_parse_arguments(struct check *check, const char *text)
{
    struct json_fault fault;

    if (json_scan(text, strlen(text), JSON_REFUSE_REPEATS, &check->arguments, &fault) < 0)
        return log_error(-EINVAL, "--args is not valid JSON: %s at offset %zu", fault.cause, fault.offset);
    if (json_type(check->arguments) != JSON_OBJECT)
        return log_error(-EINVAL, "--args must be a JSON object, such as {\"name\": \"value\"}");
    return 0;
}

static int check_parse(struct check *check, int argc, char **argv)
{
    static const struct option options[] = {
        {"call", required_argument, NULL, 'c'},
        {"args", required_argument, NULL, 'a'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *arguments = NULL;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 'c':
            if (check->tool)
                return log_error(-EINVAL, "--call is given twice; check decides one call" SEE_HELP);
            check->tool = optarg;
            break;
        case 'a':
            arguments = optarg;
            break;
        case 'h':
            check->help = true;
            return 0;
        case ':':
            return log_error(-EINVAL, "%s needs a value" SEE_HELP, argv[optind - 1]);
        default:
            return optopt ? log_error(-EINVAL, "unknown option -%c" SEE_HELP, optopt)
                          : log_error(-EINVAL, "unknown option %s" SEE_HELP, argv[optind - 1]);
        }
    }
    if (argc - optind != 1)
        return log_error(-EINVAL, "check takes one policy file" SEE_HELP);
    if (arguments && !check->tool)
        return log_error(-EINVAL, "--args needs --call" SEE_HELP);
    check->path = argv[optind];
    return arguments ? check_parse_arguments(check, arguments) : 0;
}

static int check_call(const struct check *check, const struct policy *policy, struct buffer *out)
{
    static const struct counter_owners owners = {{"session", "grant", "global"}};
    CLEANUP(verdict_release) struct verdict verdict = {0};
    struct counters *counters = counters_new();
    struct counter_denial denial;

    policy_decide(policy, check->tool, check->arguments, &verdict);
    if (counters_admit(counters, &owners, verdict.charges, verdict.charge_count, 0, &denial) < 0)
        verdict_deny_charge(&verdict, check->tool, &denial);
    counters_free(counters);
    if (verdict.decision == DECISION_DENY) {
        text_add_printable(out, verdict.reason.data, verdict.reason.length);
        buffer_add_text(out, "\nrule: ");
        text_add_printable(out, verdict.rule, strlen(verdict.rule));
        buffer_add_text(out, "\n");
        return EXIT_DENIED;
    }
    buffer_add_text(out, "allowed ");
    text_add_printable(out, check->tool, strlen(check->tool));
    buffer_add_text(out, "\n");
    policy_describe_call(policy, check->tool, out);
    return EXIT_SUCCESS;
}

static int check_policy(const struct policy *policy, struct buffer *out)
{
    struct machine machine = machine_read(0);

    buffer_add_text(out, "The policy is valid.\n");
    policy_describe(policy, &machine, out);
    return EXIT_SUCCESS;
}

static int print(const char *text, int status)
{
    if (fputs(text, stdout) == EOF || fflush(stdout) == EOF)
        return log_error(EXIT_USAGE, "cannot write the result: %m");
    return status;
}

int command_check(int argc, char **argv)
{
    CLEANUP(policy_freep) struct policy *policy = NULL;
    CLEANUP(buffer_release) struct buffer out = {0};
    struct check check = {0};
    struct error error;

    if (check_parse(&check, argc, argv) < 0)
        return EXIT_USAGE;
    if (check.help)
        return print(usage, EXIT_SUCCESS);
    if (policy_load(check.path, &policy, &error) < 0)
        return log_error(EXIT_USAGE, "%s", error.text);

    int status = check.tool ? check_call(&check, policy, &out) : check_policy(policy, &out);

    return print(buffer_text(&out), status);
}
