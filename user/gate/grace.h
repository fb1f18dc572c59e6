/* shutdown_grace: the time that a stdio server gets to exit by itself once its input has closed. */
#pragma once

#include "gate/writer.h"

struct session;

struct grace {
    struct writer *input; /* the server's stdin, which its transport sets; NULL for any other command */
    struct event *timer;  /* NULL until it begins */
    uint64_t length_ms;
    bool is_due; /* the session ends in a way that gives the server even the default grace */
    bool is_over;
    bool ran_out; /* and the server had not exited */
};

/* Starts the clock, unless it runs already. The session closes when the time is up. */
void grace_begin(struct session *session);
/* For a session that is about to close. If the server is still owed time, this closes its input and returns
 * true. The transport must call session_close() again once the server has exited. */
bool grace_delays_close(struct session *session);
/* Ends it for the session, or for each guest of a home. */
void grace_cut_short(struct session *session);
void grace_release(struct grace *grace);
