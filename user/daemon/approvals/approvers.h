/* The group to which --approvers restricts approving. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct approvers {
    const char *name; /* NULL: each user approves their own calls */
    gid_t gid;
};

/* Takes a name or a number, and borrows it. It may block, so it is for the start. */
int approvers_find(const char *group, struct approvers *approvers, struct error *error);
/* Whether the other end of `socket` had the group when it connected, by the kernel's word. */
bool approvers_include(const struct approvers *approvers, int socket);
