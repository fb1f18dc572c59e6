/* Kills every process under a budget that is ending. Nothing forks there any more, so the rounds end. */
#pragma once

#include "daemon/core/daemon.h"

/* Starts a round as soon as the current event has been handled. */
void reaper_wake(struct daemon *daemon);
/* Also lists the fenced processes now, so that a caller who needs them and that round share one reading of
 * the probe's table. The list lasts until the current event has been handled. */
const struct process_list *reaper_list_processes(struct daemon *daemon);
