/* Makes a report from the files of audit logs, in one pass and in bounded memory. */
#pragma once

#include "base/error.h"
#include "history/report.h"

/* `paths` are as for audit_merge_walk(). */
int log_report_read(char *const *paths, struct report *report, struct error *error);
