#include "base/proc/sudo_user.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdint.h>

static int read_id(const char *variable, uint32_t *id, struct error *error)
{
    const char *text = getenv(variable) ?: "";
    char *end;
    unsigned long long value = strtoull(text, &end, 10);

    if (*text < '0' || *text > '9' || *end || value >= UINT32_MAX)
        return error_set(error, -EINVAL,
                         "%s is \"%s\", which is not an id; unset SUDO_UID to run the command as root",
                         variable, text);
    *id = (uint32_t)value;
    return 0;
}

int sudo_user_read(struct sudo_user *user, struct error *error)
{
    uint32_t uid = getuid();
    uint32_t gid = getgid();
    bool has_sudo = geteuid() == 0 && getenv("SUDO_UID");

    if (has_sudo && (read_id("SUDO_UID", &uid, error) < 0 || read_id("SUDO_GID", &gid, error) < 0))
        return -EINVAL;

    const struct passwd *entry = getpwuid(uid);

    *user = (struct sudo_user){
        .under_sudo = has_sudo && uid != 0,
        .uid = uid,
        .gid = gid,
        .name = entry ? memory_copy(entry->pw_name) : memory_format("%u", uid),
        .home = memory_copy(entry ? entry->pw_dir : "/"),
    };
    return 0;
}

void sudo_user_release(struct sudo_user *user)
{
    free(user->name);
    free(user->home);
}

int sudo_user_assume(const struct sudo_user *user, struct error *error)
{
    uid_t uid = user->uid;
    gid_t gid = user->gid;

    if (!user->under_sudo)
        return 0;
    if (initgroups(user->name, gid) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0 ||
        setenv("HOME", user->home, 1) < 0 || setenv("USER", user->name, 1) < 0 ||
        setenv("LOGNAME", user->name, 1) < 0)
        return error_set(error, -errno, "cannot become %s, who called sudo: %m", user->name);
    return 0;
}
