/* A call that awaits approval, as people and their scripts see it. */
#pragma once

#include "protocol/fields.h"

enum {
    APPROVAL_MAX_ARGUMENTS = 64 << 10, /* bytes that are shown */
    APPROVAL_MAX_REASON = 1024,
};

/* Turns the daemon's description, whose `arguments` are text so that no number is rounded on its way, into
 * the documented object: one line, with no character that could steer a terminal. */
char *approval_to_json(const cJSON *description);
