#include <errno.h>
#include <libgen.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/common/commands.h"
#include "cli/common/flags.h"
#include "cli/common/output.h"
#include "policy/policy.h"
#include "tools/wrap/by_hand.h"
#include "tools/wrap/file.h"
#include "tools/wrap/known_configs.h"
#include "tools/wrap/plan.h"

/* The lists of each option, joined into one. */
struct limit_lists {
    struct buffer call;
    struct buffer session;
};

static void limit_lists_release(struct limit_lists *limits)
{
    buffer_release(&limits->call);
    buffer_release(&limits->session);
}

/* The whole is checked, because the gate would refuse a key that it has twice. */
static int add_list(struct buffer *all, const char *list, enum resource_scope scope, struct error *error)
{
    buffer_add_format(all, "%s%s", all->length ? "," : "", list);
    return resources_parse_option(&(struct resources){0}, all->data, scope, error);
}

static int take_limits(void *limits, const char *list, struct error *error)
{
    return add_list(&((struct limit_lists *)limits)->call, list, RESOURCE_SCOPE_CALL, error);
}

static int take_session_limits(void *limits, const char *list, struct error *error)
{
    return add_list(&((struct limit_lists *)limits)->session, list, RESOURCE_SCOPE_SESSION, error);
}

/* A policy that is a symlink is named as that, so that the link can be pointed elsewhere later. */
static int locate_policy(const char *path, char **absolute, struct error *error)
{
    CLEANUP(policy_freep) struct policy *policy = NULL;
    CLEANUP(freep) char *copy = memory_copy(path);
    const char *slash = strrchr(path, '/');
    int r = policy_load(path, &policy, error);

    if (r < 0)
        return r;

    CLEANUP(freep) char *directory = realpath(dirname(copy), NULL);

    if (!directory)
        return error_set(error, -errno, "cannot find the directory of %s: %m", path);
    *absolute = *path == '/'
                    ? memory_copy(path)
                    : memory_format("%s/%s", directory[1] ? directory : "", slash ? slash + 1 : path);
    return config_file_check_path(*absolute, error);
}

static int show(const char *path, const struct plan *plan)
{
    CLEANUP(buffer_release) struct buffer name = {0};
    CLEANUP(buffer_release) struct buffer hunks = {0};
    const char *line = buffer_text(&plan->remarks);

    text_add_printable(&name, path, strlen(path));
    patch_show(&plan->patch, &plan->config, &hunks);
    if (plan->changed &&
        (printf("--- %s\n+++ %s\n%s", name.data, name.data, hunks.data) < 0 || fflush(stdout)))
        return log_error(-errno, "cannot show the difference: %m");
    for (const char *end; (end = strchr(line, '\n')); line = end + 1)
        (void)fprintf(stderr, "forkfence: %.*s\n", (int)(end - line), line);
    return 0;
}

/* `cause` is the error of plan_make(), and `text` may be in any format. */
static int refuse(const char *path, const struct buffer *text, const struct wrapping *wrapping, int cause,
                  const struct error *error)
{
    CLEANUP(by_hand_release) struct by_hand advice = {0};
    bool is_known_format = config_has_suffix(path, ".json") || config_has_suffix(path, ".jsonc") ||
                           config_has_suffix(path, ".toml");

    if (is_known_format && cause != -ENOENT)
        return log_error(EXIT_USAGE, "%s:%s", path, error->text);
    by_hand_make(path, text, wrapping, &advice);
    if (config_is_yaml(path))
        (void)log_error(0, "%s is YAML, which wrap does not edit", path);
    else if (advice.counts.all)
        (void)log_error(0, "%s has its servers in a shape that wrap does not edit", path);
    else
        (void)log_error(0, "%s:%s", path, error->text);
    if (wrapping->undo)
        return log_error(EXIT_USAGE,
                         "to unwrap a server by hand, delete its arguments up to \"--\", and make "
                         "the next one its command");
    (void)log_error(0, "to wrap by hand, replace the command and the arguments with these lines. They need "
                       "forkfence at this path where the server runs.");
    (void)fputs(buffer_text(&advice.lines), stderr);
    return EXIT_USAGE;
}

static int list_configs(const struct wrapping *wrapping)
{
    CLEANUP(buffer_release) struct buffer table = {0};

    known_configs_list(wrapping, &table);
    if (!table.length)
        return log_error(EXIT_SUCCESS, "found no config of a known client, in the home directory or in this "
                                       "one; give the config's path");
    (void)fputs(table.data, stdout);
    return output_close(EXIT_SUCCESS);
}

static int rewrite(const char *path, const struct wrapping *wrapping, bool write)
{
    CLEANUP(config_file_release) struct config_file file = {0};
    CLEANUP(plan_release) struct plan plan = {0};
    CLEANUP(buffer_release) struct buffer text = {0};
    const char *verb = wrapping->undo ? "unwrap" : "wrap";
    struct error error;

    if (config_file_read(path, &file, &error) < 0)
        return log_error(EXIT_USAGE, "%s", error.text);

    int r =
        plan_make(config_format_of(path), buffer_text(&file.text), file.text.length, wrapping, &plan, &error);

    if (r < 0)
        return refuse(path, &file.text, wrapping, r, &error);
    if (show(path, &plan) < 0)
        return EXIT_FAILURE;
    if (!plan.changed)
        return log_error(EXIT_SUCCESS, "%s has no server to %s", path, verb);

    const char *plural = plan.changed == 1 ? "" : "s";

    if (!write)
        return log_error(EXIT_SUCCESS, "nothing was written: add --write to %s %zu server%s", verb,
                         plan.changed, plural);
    patch_apply(&plan.patch, &plan.config, &text);
    if (config_file_replace(&file, &text, &error) < 0)
        return log_error(EXIT_FAILURE, "%s; nothing was changed", error.text);
    if (file.status.st_nlink > 1)
        log_notice("the other hard links to %s keep the old text", path);
    return log_error(EXIT_SUCCESS, "%sped %zu server%s; restart the client. The old file is %s", verb,
                     plan.changed, plural, file.backup);
}

int command_wrap(int argc, char **argv)
{
    CLEANUP(limit_lists_release) struct limit_lists limits = {0};
    const char *observe = NULL;
    const char *policy = NULL;
    const char *write = NULL;
    const char *undo = NULL;
    const struct flag flags[] = {
        {"write", NULL, "Change the file, and keep a backup beside it", .given = &write},
        {"undo", NULL, "Take the gate away again", .given = &undo},
        {"policy", "FILE", "The policy of each server", .given = &policy},
        {"limit", "LIST", "For each call, over the policy: processes=200,memory=2Gi", .take = take_limits},
        {"session-limit", "LIST", "The same for each server and all its calls together",
         .take = take_session_limits},
        {"observe", NULL, "Have each gate decide and log, but deny and kill nothing", .given = &observe},
        {0},
    };
    const struct syntax syntax = {
        .usage = "Usage: forkfence wrap [OPTIONS] CONFIG\n"
                 "       forkfence wrap\n\n"
                 "Puts `forkfence run` before each stdio server of an MCP client's config, or\n"
                 "replaces the options of one that has it. Shows the difference, and changes the\n"
                 "file only with --write. With no CONFIG, lists the configs that it finds.\n",
        .flags = flags,
        .most = 1,
        .context = &limits,
    };
    int status;
    char **operands = flags_parse(&syntax, argc, argv, &status);

    if (!operands)
        return status;

    bool has_options = policy || limits.call.length || limits.session.length || observe;

    if (!operands[0] && (has_options || write || undo))
        return flags_refuse(argv[0],
                            "the config file is missing; `forkfence wrap` alone lists those it finds");
    if (undo && has_options)
        return flags_refuse(argv[0], "--undo cannot go with --policy, --limit, --session-limit or --observe");

    /* In full, because a desktop client has not the PATH of a shell. */
    CLEANUP(freep) char *program = realpath("/proc/self/exe", NULL);
    CLEANUP(freep) char *absolute = NULL;
    struct error error;

    if (!program)
        return log_error(EXIT_FAILURE, "cannot find this program's own path: %m");
    if (config_file_check_path(program, &error) < 0 ||
        (policy && locate_policy(policy, &absolute, &error) < 0))
        return log_error(EXIT_USAGE, "%s", error.text);

    const struct wrapping wrapping = {
        .program = program,
        .options[GATE_OPTION_POLICY] = absolute,
        .options[GATE_OPTION_LIMIT] = limits.call.length ? limits.call.data : NULL,
        .options[GATE_OPTION_SESSION_LIMIT] = limits.session.length ? limits.session.data : NULL,
        .options[GATE_OPTION_OBSERVE] = observe ? "" : NULL,
        .undo = undo,
    };

    return operands[0] ? rewrite(operands[0], &wrapping, write) : list_configs(&wrapping);
}
