/* The daemon's socket inside a pod's own emptyDir volume. A sidecar thus needs no hostPath, and the daemon
 * knows whose a connection is from the socket that it came through. */
#pragma once

#include "daemon/conn/listener.h"

#define POD_SOCKET_VOLUME "forkfence-socket"

/* A zeroed one is closed. */
struct pod_socket {
    struct listener *listener;
    dev_t device; /* this and the next are those of its file */
    ino_t inode;
    int64_t wanted_since;
    bool has_complained;
};

/* Opens it once the volume exists, and again if its file is gone. Borrows `pod` until the socket is closed.
 */
void pod_socket_keep_open(struct pod_socket *socket, struct daemon *daemon, const char *kubelet_path,
                          const struct pod_name *pod);
/* Connections that it has accepted go on. */
void pod_socket_close(struct pod_socket *socket);
