/* Reads the probes of other daemons on this machine. Nothing here writes to them. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether any probe has tagged the process. Listing maps takes CAP_SYS_ADMIN; without it the answer is no. */
bool other_probe_fences(int pidfd);
/* The same for the probe of the daemon with this pid, which takes only the right to trace that daemon. */
bool other_daemon_fences(pid_t daemon, int pidfd);
