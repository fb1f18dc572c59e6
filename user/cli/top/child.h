/* `top` beside a session of this process's. It is a child, so that drawing never keeps the tap waiting. */
#pragma once

#include "gate/session/session.h"

struct top_child {
    bool started;
    int pidfd;
    int address; /* a socket on which the child waits to hear where the daemon is */
    int notes;   /* stands in for stderr meanwhile */
    int real_stderr;
};

/* Before the session opens, so that the child holds nothing of it. Says why on stderr if it fails. */
bool top_child_start(struct top_child *child);
/* Lets it draw. Its pidfd is readable once the user has left it. */
void top_child_show(struct top_child *child, const struct gate_session *session);
/* Takes the terminal back, and prints what stderr has been given meanwhile. Accepts one that is zero. */
void top_child_end(struct top_child *child);
