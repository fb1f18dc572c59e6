#include "daemon/main/ceiling_file.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/main/last_good.h"
#include "policy/policy.h"

/* A broken link or a closed directory counts as a file that is bad, so that it cannot lift the ceiling. */
static bool may_exist(const char *path)
{
    struct stat status;

    return lstat(path, &status) == 0 || errno != ENOENT;
}

const char *ceiling_file_find(const char *given)
{
    if (given)
        return given;

    bool json = may_exist(HOST_POLICY ".json");
    bool yaml = may_exist(HOST_POLICY ".yaml");

    if (json && access(HOST_POLICY ".yaml", F_OK) == 0)
        log_notice("ignoring " HOST_POLICY ".yaml, because " HOST_POLICY ".json exists; remove one of them");
    if (access(HOST_POLICY ".yml", F_OK) == 0)
        log_notice("ignoring " HOST_POLICY ".yml, because a ceiling's name must end in .json or .yaml");
    return json ? HOST_POLICY ".json" : yaml ? HOST_POLICY ".yaml" : NULL;
}

static char *last_good_path(const char *state_path)
{
    return memory_format("%s/" LAST_GOOD_POLICY, state_path);
}

int ceiling_file_load(const char *path, const char *state_path, bool has_old_options, struct ceiling **loaded,
                      struct error *fault, struct error *error)
{
    CLEANUP(freep) char *copy = last_good_path(state_path);
    struct stat status;
    struct error second;

    *loaded = NULL;

    int r = path ? ceiling_load(path, loaded, error) : 0;

    /* The ceiling may have moved to a file that only the bad options name. */
    if (!path && has_old_options && stat(copy, &status) == 0 && status.st_size)
        r = error_set(error, -ENOENT, "the ceiling's file is gone, and the options are bad too");
    if (r == 0)
        return 0;
    if (stat(copy, &status) < 0)
        return errno == ENOENT ? r : error_set(error, r, "%s; and cannot read %s: %m", error->text, copy);
    if (status.st_size && ceiling_load(copy, loaded, &second) < 0)
        return error_set(error, r, "%s; and the last good policy does not load either: %s", error->text,
                         second.text);
    *fault = *error;
    return 0;
}

void ceiling_file_keep(const struct ceiling *ceiling, const char *state_path)
{
    CLEANUP(freep) char *copy = last_good_path(state_path);
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(closep) int fd = ceiling ? ceiling_open_text(ceiling) : -1;
    int r = !ceiling ? 0 : fd < 0 ? fd : buffer_read(&text, fd, POLICY_MAX_SIZE);

    if (r < 0)
        log_error(r, "cannot copy the policy to %s: %s", copy, strerror(-r));
    else
        last_good_write(copy, buffer_text(&text), text.length);
}

void ceiling_file_forget(const char *state_path)
{
    CLEANUP(freep) char *copy = last_good_path(state_path);

    (void)unlink(copy);
}
