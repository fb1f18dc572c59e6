/* How often each rule has denied a call, for each user and server. */
#pragma once

#include "daemon/conn/connection.h"

enum {
    DENIALS_MAX = 512, /* then the one that was last used longest ago gives way */
};

struct denials {
    TAILQ_HEAD(denial_list, denial_count) list; /* the latest first */
    struct table by_key;
};

void denials_init(struct denials *denials);
void denials_release(struct denials *denials);
/* For a `call.start` that denies. `observed`: the call runs all the same. */
void denials_count(struct denials *denials, const struct session *session, const cJSON *record,
                   bool observed);
cJSON *denials_describe(const struct denials *denials, const struct connection *viewer);
