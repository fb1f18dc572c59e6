/* The sums of a report: for each user, server or tool, and for each step of time. */
#pragma once

#include <cjson/cJSON.h>

#include "base/table.h"
#include "history/past_call.h"

enum {
    REPORT_MAX_GROUPS = 10000, /* further ones are summed as one, whose name is null */
    REPORT_MAX_STEPS = 400,
};

enum report_by {
    REPORT_BY_USER,
    REPORT_BY_SERVER,
    REPORT_BY_TOOL,
    REPORT_BY_COUNT,
};

/* REPORT_BY_COUNT if there is none of that name. */
enum report_by report_by_find(const char *name);

struct report_sums {
    int64_t calls;
    int64_t denied;
    int64_t stopped;
    struct past_usage usage; /* its peaks are the highest of any one call */
    int64_t sandbox_ms;
};

struct report_group {
    char *name; /* NULL for a user who has not been named yet, and for `others` */
    int64_t uid;
    struct report_sums sums;
};

/* Set the first four members, and zero the rest. */
struct report {
    enum report_by by;
    int64_t since; /* this and the next are milliseconds since 1970, and both are included */
    int64_t until;
    int64_t step_ms; /* 0 for no steps; the period may have up to REPORT_MAX_STEPS */

    int64_t begins;         /* when the record of calls does, or 0 if it is empty */
    int64_t open_sandboxes; /* that count to the end of the period, since no destroy is on record */
    struct table groups;
    struct report_group others;
    struct report_sums *steps;
};

void report_release(struct report *report);

/* The group of a call or a sandbox, which lasts as long as the report. The caller names a new user. */
struct report_group *report_group_of(struct report *report, int64_t uid, const char *server,
                                     const char *tool);
/* Counts a call that ended at `time`, if that is in the period. */
void report_add_call(struct report *report, struct report_group *group, int64_t time, enum past_state state,
                     const struct past_usage *usage);
/* Adds as much of a sandbox's life as is in the period. A `sign` of -1 takes it back. */
void report_add_sandbox(struct report *report, struct report_group *group, int64_t from, int64_t to,
                        int sign);

/* In the form that docs/reference/json.md describes, with the group that used most CPU first. */
cJSON *report_describe(struct report *report);
