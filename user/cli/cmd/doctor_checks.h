/* What this machine can enforce, found out by trying. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum {
    DOCTOR_MAX_FINDINGS = 16,
};

enum finding_status {
    FINDING_OK,
    FINDING_MISSING,
    FINDING_UNTESTED, /* for want of something else */
};

struct doctor_finding {
    const char *name;
    enum finding_status status;
    struct error detail;
    const char *remedy; /* NULL if there is nothing to do */
};

struct doctor_report {
    struct doctor_finding findings[DOCTOR_MAX_FINDINGS];
    size_t count;
    const char *mechanism; /* the best one that this process has proved, or NULL */
    bool daemon;           /* the host's daemon is reachable */
};

void doctor_run(struct doctor_report *result, const char *socket_path);
