/* What `attach` prints: the session's records as they come, and a summary. */
#pragma once

#include "control/fields.h"
#include "util/table.h"

struct report {
    bool json;
    struct table calls; /* from a call's id to its tool's row */
    struct table rows;
    cJSON *tools;
    int64_t preexisting;
    int64_t stopped;
    int64_t losses;
};

void report_record(struct report *report, const cJSON *record);
void report_summary(struct report *report);
void report_release(struct report *report);
