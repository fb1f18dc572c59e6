/* The user for whom the gate works: under sudo, the one who called sudo. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct identity {
    bool under_sudo;
    uid_t uid;
    gid_t gid;
    char *name;
    char *home;
};

int identity_read(struct identity *identity, struct error *error);
void identity_release(struct identity *identity);
/* Under sudo, becomes that user for good, with their groups, HOME, USER and LOGNAME. */
int identity_assume(const struct identity *identity, struct error *error);
