/* Kills every process under a budget that is ending. Nothing forks there any more, so the rounds end. */
#pragma once

#include "daemon/core/daemon.h"

/* Starts a round as soon as the current event has been handled. */
void reaper_wake(struct daemon *daemon);
