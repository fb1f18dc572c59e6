/* Which file the host's daemon takes its ceiling from. */
#pragma once

#include "daemon/core/ceiling.h"

#define HOST_POLICY "/etc/forkfence/policy" /* with .json or .yaml */

/* Returns `given`, or else the usual file that exists, or else NULL. Logs each usual file that it ignores. */
const char *ceiling_file_find(const char *given);
/* Loads the ceiling with which a daemon starts, which is NULL if `path` is. If the file is bad, this loads
 * the last good ceiling instead, and says why in `fault`. It does the same for a ceiling that is gone while
 * the daemon falls back on old options. It fails only if there is no last good ceiling to load. */
int ceiling_file_load(const char *path, const char *state_path, bool has_old_options, struct ceiling **loaded,
                      struct error *fault, struct error *error);
/* Makes this the last good ceiling. It may be NULL, for none. */
void ceiling_file_keep(const struct ceiling *ceiling, const char *state_path);
/* Removes that copy, so that a later installation cannot fall back on it. */
void ceiling_file_forget(const char *state_path);
