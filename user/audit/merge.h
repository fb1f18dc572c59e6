/* Several audit logs, read as one in the order of time. */
#pragma once

#include "audit/reader.h"

/* Returns whether to go on. When the logs are followed, it is called with NULL each time that all of them
 * have been read to their ends. */
typedef bool audit_merge_visitor(void *context, const struct record *record);

enum {
    AUDIT_MERGE_MAX_LOGS = 256,
    AUDIT_MERGE_POLL_MS = 100, /* how often a log that is followed is checked */
};

/* `paths` ends with NULL. A file that they name twice, or also as a rotated part, is read once. */
int audit_merge_walk(char *const *paths, bool follow, audit_merge_visitor *visit, void *context,
                     struct error *error);
/* The same to the logs' ends, with AUDIT_NO_PROCESSES. */
int audit_merge_walk_without_processes(char *const *paths, audit_merge_visitor *visit, void *context,
                                       struct error *error);
