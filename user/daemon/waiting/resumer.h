/* A child of the daemon that waits for the daemon to die, and then lets everything go on that was paused. */
#pragma once

#include "daemon/core/daemon.h"

/* Zero is a resumer that does not run. */
struct resumer {
    pid_t pid;
    struct event *gone; /* on a socket whose other end only the child has */
};

/* Starts it unless it runs. Nothing may be paused while this fails. */
int resumer_require(struct resumer *resumer, struct daemon *daemon);
/* Has it resume everything now, and waits for it to exit. */
void resumer_finish(struct resumer *resumer);

/* What the child does. A daemon does the same at its start, in case the last one's child was killed too. */
void resumer_resume_all(const struct probe *probe);
