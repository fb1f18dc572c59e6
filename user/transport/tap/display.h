/* What `attach` prints: the session's records as they come, and a summary. */
#pragma once

#include "base/table.h"
#include "protocol/fields.h"

struct display {
    bool json;
    bool silent;        /* until the summary */
    struct table calls; /* from a call's id to its tool's row */
    struct table rows;
    cJSON *tools;
    int64_t preexisting;
    int64_t stopped;
    int64_t losses;
};

void display_record(struct display *display, const cJSON *record);
void display_summary(struct display *display);
void display_release(struct display *display);
