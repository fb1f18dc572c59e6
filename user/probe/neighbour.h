/* The probes of other daemons on this machine, which are only ever read. */
#pragma once

#include <stdbool.h>

/* Whether any probe has tagged the process. Listing maps takes CAP_SYS_ADMIN; without it the answer is no. */
bool neighbour_fences(int pidfd);
