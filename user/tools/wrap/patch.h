/* Changes to a config's text, which leave every other byte alone. Pure. */
#pragma once

#include "base/json/jsonc.h"

struct patch_change {
    const char *start;
    const char *end;
    char *text;
};

struct patch {
    struct patch_change *changes; /* in the order of the text */
    size_t count;
};

/* Replaces the bytes from `start` up to `end`, which no other change covers. */
void patch_add(struct patch *patch, const char *start, const char *end, const char *text, size_t length);
void patch_cut(struct patch *patch, const char *start, const char *end);
void patch_apply(const struct patch *patch, const struct jsonc *config, struct buffer *out);
/* Appends the hunks of a unified diff with no context, safe for a terminal. */
void patch_show(const struct patch *patch, const struct jsonc *config, struct buffer *out);
void patch_release(struct patch *patch);
