/* The user for whom the gate works: under sudo, the one who called sudo. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct sudo_user {
    bool under_sudo;
    uid_t uid;
    gid_t gid;
    char *name;
    char *home;
};

int sudo_user_read(struct sudo_user *user, struct error *error);
void sudo_user_release(struct sudo_user *user);
/* Under sudo, becomes that user for good, with their groups, HOME, USER and LOGNAME. */
int sudo_user_assume(const struct sudo_user *user, struct error *error);
