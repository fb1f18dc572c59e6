#include "cli/cmd/hook_install.h"

#include <errno.h>
#include <stdio.h>

#include "base/proc/sudo_user.h"
#include "base/text.h"
#include "cli/common/commands.h"
#include "profile/builtin.h"
#include "tools/hooks/plan.h"
#include "tools/hooks/presence.h"
#include "tools/hooks/requirement.h"
#include "tools/wrap/file.h"

/* One of the files that make up an agent's hooks. */
struct target {
    const char *path;
    const char *what;   /* that is put into it, for messages */
    const char *remark; /* or NULL */
    typeof(hook_plan_make) *plan;
};

static int show(const char *path, bool exists, const struct hook_plan *plan)
{
    CLEANUP(buffer_release) struct buffer name = {0};
    CLEANUP(buffer_release) struct buffer hunks = {0};

    text_add_printable(&name, path, strlen(path));
    patch_show(&plan->patch, &plan->config, &hunks);
    if (printf("--- %s\n+++ %s\n%s", exists ? name.data : "/dev/null",
               plan->removes_file ? "/dev/null" : name.data, hunks.data) < 0 ||
        fflush(stdout))
        return log_error(-errno, "cannot show the difference: %m");
    return 0;
}

/* A file that is removed needs a backup only if it is a plugin that differs from this release's. If `path` is
 * a symlink, only the link goes. */
static int remove_file(const struct profile *profile, const char *path, struct config_file *file,
                       struct error *error)
{
    const char *plugin = profile_text(profile->install, "plugin");

    free(file->path);
    file->path = memory_copy(path);
    return config_file_remove(file, plugin && !text_equal(buffer_text(&file->text), builtin_text(plugin)),
                              error);
}

/* `file` has no path if it does not exist. */
static int write_plan(const struct install_request *request, const struct target *target,
                      struct config_file *file, const struct hook_plan *plan)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    const struct profile *profile = request->profile;
    const char *path = target->path;
    struct error error;

    patch_apply(&plan->patch, &plan->config, &text);

    int r = plan->removes_file ? remove_file(profile, path, file, &error)
            : file->path       ? config_file_replace(file, &text, &error)
                               : config_file_create(path, &text, &error);

    if (r < 0)
        return log_error(EXIT_FAILURE, "%s; nothing was changed", error.text);
    if (file->status.st_nlink > 1)
        log_notice("the other hard links to %s keep the old text", path);
    (void)log_error(0, "%s the %s of %s; restart it%s%s", request->undo ? "removed" : "installed",
                    target->what, profile->title, file->backup ? ". The old file is " : "",
                    file->backup ?: "");
    if (target->remark && !request->undo)
        (void)log_error(0, "%s", target->remark);
    return EXIT_SUCCESS;
}

static int change_file(const struct install_options *options, const struct profile *profile,
                       const char *program, const struct target *target)
{
    const char *path = target->path;
    CLEANUP(config_file_release) struct config_file file = {0};
    CLEANUP(hook_plan_release) struct hook_plan plan = {0};
    struct stat status;
    struct error error;
    bool exists = lstat(path, &status) == 0;

    if (!exists && errno != ENOENT)
        return log_error(EXIT_USAGE, "cannot read %s: %m", path);

    /* The user made any symlink, so the settings behind it are not forkfence's to remove. */
    const struct install_request request = {profile, program, options->undo,
                                            exists && S_ISLNK(status.st_mode), options->is_system};

    if ((exists && config_file_read(path, &file, &error) < 0) ||
        target->plan(&request, path, exists ? &file.text : NULL, &plan, &error) < 0)
        return log_error(EXIT_USAGE, "%s", error.text);
    if (plan.has_hooks_by_hand)
        log_notice("%s runs `forkfence hook %s` in a command of your own, which is left alone", path,
                   profile->name);
    if (!plan.patch.count)
        return log_error(EXIT_SUCCESS,
                         options->undo ? "%s has no installed %s in %s" : "%s has its %s in %s already",
                         profile->title, target->what, path);
    if (show(path, exists, &plan) < 0)
        return EXIT_FAILURE;
    if (!options->write)
        return log_error(EXIT_SUCCESS, "nothing was written: add --write to %s the %s of %s",
                         options->undo ? "remove" : "install", target->what, profile->title);
    return write_plan(&request, target, &file, &plan);
}

static int change_requirement(const struct install_options *options, const struct profile *profile,
                              const char *program)
{
    const struct node *requirement = profile_member(profile->install, "system_requirement");
    CLEANUP(freep) char *path = profile_path(requirement, "file");

    if (!options->is_system || !requirement)
        return EXIT_SUCCESS;
    if (!path || *path != '/')
        return log_error(EXIT_USAGE, "cannot find the file of %s: set the variables in %s to absolute paths",
                         profile->title, profile_text(requirement, "file"));
    return change_file(
        options, profile, program,
        &(struct target){path, "setting that turns on the hooks", .plan = hook_requirement_plan});
}

static int change_agent(const struct install_options *options, const struct profile *profile,
                        const char *program)
{
    const char *key = options->is_system ? "system_file" : "file";
    CLEANUP(freep) char *path = profile_path(profile->install, key);

    if (!profile->install)
        return log_error(EXIT_USAGE, "the profile %s has no hooks to install", profile->name);
    if (!profile_text(profile->install, key))
        return log_error(options->agent ? EXIT_USAGE : EXIT_SUCCESS,
                         "forkfence knows no file from which %s takes hooks for all users: each user must "
                         "install them, without --system",
                         profile->title);
    if (!path || *path != '/')
        return log_error(EXIT_USAGE, "cannot find the file of %s: set the variables in %s to absolute paths",
                         profile->title, profile_text(profile->install, key));

    const char *remark = profile_text(profile->install, options->is_system ? "system_remark" : "remark");

    return change_file(options, profile, program, &(struct target){path, "hooks", remark, hook_plan_make})
               ?: change_requirement(options, profile, program);
}

/* A fault in one agent's file does not keep the others from being changed. */
static int change_present_agents(const struct install_options *options, const char *program)
{
    CLEANUP(buffer_release) struct buffer absent = {0};
    int worst = -1;

    for (size_t i = 0;; i++) {
        CLEANUP(profile_freep) struct profile *profile = profile_builtin(i);

        if (!profile)
            break;
        if (!profile->install)
            continue;
        if (!agent_is_present(profile, options->is_system)) {
            buffer_add_format(&absent, "%s%s", absent.length ? ", " : "", profile->name);
            continue;
        }
        (void)log_error(0, "found %s", profile->title);

        int status = change_agent(options, profile, program);

        worst = status > worst ? status : worst;
    }
    if (worst < 0)
        return log_error(EXIT_SUCCESS, "found no agent, in PATH or by its config directory; name one of %s",
                         buffer_text(&absent));
    return worst;
}

/* Under sudo, the user's files and agents are those of the user who called sudo. */
static int choose_user(bool is_system, struct error *error)
{
    CLEANUP(sudo_user_release) struct sudo_user user = {0};
    int r = sudo_user_read(&user, error);

    if (r < 0 || !is_system)
        return r ?: sudo_user_assume(&user, error);
    (void)umask(S_IWGRP | S_IWOTH); /* every user's agent must read the file */
    if (user.under_sudo && setenv("HOME", user.home, 1) < 0)
        return error_set(error, -errno, "cannot set HOME: %m");
    return 0;
}

int hook_install(const struct install_options *options)
{
    /* In full, because an agent may have another PATH. */
    CLEANUP(freep) char *program = realpath("/proc/self/exe", NULL);
    CLEANUP(profile_freep) struct profile *profile = NULL;
    struct stat status;
    struct error error;

    if (!program || stat(program, &status) < 0)
        return log_error(EXIT_FAILURE, "cannot find this program's own path: %m");
    if (config_file_check_path(program, &error) < 0 || choose_user(options->is_system, &error) < 0 ||
        (options->agent && profile_load(options->agent, &profile, &error) < 0))
        return log_error(EXIT_USAGE, "%s", error.text);
    if (options->is_system && !options->undo && status.st_uid != 0)
        log_notice("every user's agent would run %s, which root does not own: install forkfence first",
                   program);
    return profile ? change_agent(options, profile, program) : change_present_agents(options, program);
}
