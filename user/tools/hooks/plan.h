/* Works out how `hook install` changes an agent's file. Pure. */
#pragma once

#include "profile/profile.h"
#include "tools/wrap/patch.h"

struct install_request {
    const struct profile *profile; /* it has an `install` section */
    const char *program;           /* the absolute path of this forkfence */
    bool undo;
    bool keeps_file; /* an undo may not remove a file of entries */
    bool is_system;
};

struct hook_plan {
    struct jsonc config; /* borrows the file's text */
    struct patch patch;  /* empty if there is nothing to do */
    bool removes_file;
    bool has_hooks_by_hand; /* commands that the user wrote run forkfence's hook, and are left alone */
};

/* `text` is NULL if the file does not exist. An error names `path`. Release `plan` either way. */
int hook_plan_make(const struct install_request *request, const char *path, const struct buffer *text,
                   struct hook_plan *plan, struct error *error);
void hook_plan_release(struct hook_plan *plan);
