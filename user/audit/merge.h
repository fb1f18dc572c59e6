/* Several audit logs, read as one in the order of time. */
#pragma once

#include "audit/reader.h"

/* Returns whether to go on. Following, it gets NULL each time that all has been read for now. */
typedef bool audit_merge_visitor(void *context, const struct audit_line *entry);

enum {
    AUDIT_MERGE_MAX_LOGS = 256,
    AUDIT_MERGE_POLL = 100, /* between looks at a log that is followed */
};

/* `paths` ends with NULL. A file that they name twice, or also as a rotated part, is read once. */
int audit_merge_walk(char *const *paths, bool follow, audit_merge_visitor *visit, void *context,
                     struct error *error);
