/* What `forkfence wrap` would do to a config. Pure. */
#pragma once

#include "tools/wrap/entry.h"

struct plan {
    struct jsonc config;
    struct patch patch;
    size_t changed;        /* how many servers the patch changes */
    struct buffer remarks; /* a line for each server that is left alone, safe for a terminal */
};

/* Borrows `text`. An error reads "LINE:COLUMN: cause". Release `plan` either way. */
int plan_make(const char *text, size_t length, const struct wrapping *wrapping, struct plan *plan,
              struct error *error);
void plan_release(struct plan *plan);
