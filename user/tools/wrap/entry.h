/* Edits one server's entry in a client's config, to put the gate before its command or to take it away
 * again. */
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
