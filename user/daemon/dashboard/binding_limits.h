/* Every limit that holds for a call, and whose it is: the call's own, its session's, its user's or the
 * host's. */
#pragma once

#include <cjson/cJSON.h>

#include "daemon/core/job.h"

enum limit_owner {
    OWNER_CALL,
    OWNER_SESSION,
    OWNER_OUTER_CALL, /* this and the next: of a fence that the session's gate runs in */
    OWNER_OUTER_SESSION,
    OWNER_USER,
    OWNER_HOST,
};

struct binding_limit {
    uint64_t value;
    uint8_t resource; /* enum resource */
    uint8_t owner;    /* enum limit_owner */
    bool is_of_ceiling;
    bool is_observed;
};

/* From the narrowest owner to the widest. A zeroed struct is an empty list. */
struct binding_limits {
    struct binding_limit *items;
    size_t count;
};

/* Replaces the list with what holds now for a call of `tool` whose own limits are `own`. */
void binding_limits_read(struct binding_limits *list, const struct session *session, const char *tool,
                         const struct limits *own);
void binding_limits_release(struct binding_limits *list);
/* The lowest enforced limit on an amount, or else the lowest observed one, or NULL. */
const struct binding_limit *binding_limits_lowest(const struct binding_limits *list, enum resource resource);
const char *limit_owner_name(enum limit_owner owner);

/* An array of what page/api.js calls Limit. */
cJSON *binding_limits_describe(const struct binding_limits *list);
/* Appends to such an array the limits in a text of sandbox_limits_describe(), which may be NULL. */
void binding_limits_add_sandboxes(cJSON *array, const char *lines, bool is_of_ceiling, bool is_observed);
