/* Keeps the values of one progress token rising when both a server and the gate send them. */
#pragma once

#include "base/json/json.h"

/* Zero it first. */
struct progress_sequence {
    double last;      /* that the client was sent */
    bool last_is_own; /* the gate chose that value */
    double total;     /* in the server's last notification, or 0 */
};

/* Appends the `params` of a notification of the gate's. Returns false if no higher value exists. */
bool progress_sequence_add_own(struct progress_sequence *sequence, struct json token, const char *text,
                               struct buffer *out);
/* Takes the `params` of a notification of the server's, as json_lenient.h gives them. If the gate has sent a
 * value at least as high since the server was last ahead, it appends raised `params` and returns true. */
bool progress_sequence_follow(struct progress_sequence *sequence, struct json params, struct buffer *out);
