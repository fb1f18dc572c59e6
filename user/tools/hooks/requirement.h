/* Works out how `hook install --system` sets a key to true in an agent's TOML file of requirements, so that
 * no user can turn hooks off. Pure. */
#pragma once

#include "tools/hooks/plan.h"

/* As hook_plan_make(), for the file and the key under `install.system_requirement` of the profile. */
int hook_requirement_plan(const struct install_request *request, const char *path, const struct buffer *text,
                          struct hook_plan *plan, struct error *error);
