/* One server of a config: putting the gate before its command, and taking it away. Pure. */
#pragma once

#include "tools/wrap/patch.h"

struct wrapping {
    const char *program;        /* forkfence's absolute path */
    const char *const *options; /* for `run`, after --name; ended by NULL */
    bool undo;
};

/* Adds the server's changes to `patch`. If there are none, `why` may get a static text that says why. */
int entry_plan(const struct jsonc *config, const struct jsonc_node *server, const struct wrapping *wrapping,
               struct patch *patch, const char **why, struct error *error);
