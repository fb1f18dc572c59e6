/* A listening control socket, which bounds each user's connections. */
#pragma once

#include "daemon/core/user.h"

struct listener;

/* Takes over `fd`. With `gates` false, it takes only operators, and the gate that shares a private daemon. */
struct listener *listener_new(struct daemon *daemon, int fd, bool gates);
/* For a socket that only this pod can reach. Whoever connects is that pod, whatever their uid. Borrows `pod`.
 */
struct listener *listener_new_for_pod(struct daemon *daemon, int fd, const struct pod_name *pod);
void listener_free(struct listener *listener);
