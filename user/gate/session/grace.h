/* shutdown_grace: the time that a stdio server gets to exit by itself once its input has closed. */
#pragma once

#include "base/io/writer.h"

struct gate_session;

struct grace {
    struct writer *input; /* the server's stdin, which its transport sets; NULL for any other command */
    struct event *timer;  /* NULL until it begins */
    uint64_t length_ms;
    pid_t signal_sender; /* who first sent the session's signal_number */
    int64_t signalled_at;
    bool is_due; /* the session ends in a way that gives the server even the default grace */
    bool is_over;
    bool ran_out; /* the time was up before the server had exited */
};

/* Starts the clock, unless it runs already. The session closes when the time is up. */
void grace_begin(struct gate_session *session);
/* For a session that is about to close. If the server is still owed time, this closes its input and returns
 * true. The transport must call gate_session_close() again once the server has exited. */
bool grace_delays_close(struct gate_session *session);
/* To be called for each signal that asks the gate to stop, before it is stored in the session. A repeat ends
 * the grace. In a loop owner, any second signal ends that of each shared session. */
void grace_note_signal(struct gate_session *session, int signal_number, pid_t sender);
void grace_release(struct grace *grace);
