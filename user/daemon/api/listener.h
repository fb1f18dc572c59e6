/* A listening control socket, which bounds each user's connections. */
#pragma once

#include "daemon/core/daemon.h"

struct listener;

/* Takes over `fd`. With `gates` false, it takes only operators, and the gate that shares a private daemon. */
struct listener *listener_new(struct daemon *daemon, int fd, bool gates);
void listener_free(struct listener *listener);
