/* Finds the process that listens on a TCP port of this machine. */
#pragma once

#include <netdb.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/proc/pod.h"

enum {
    PORT_MAX_SOCKETS = 256,
};

struct port {
    uint16_t number;
    struct addrinfo *addresses;
    uint64_t socket_mount; /* the id of the kernel's own mount for sockets */
};

/* The listening sockets that a connection to the port could reach. */
struct port_sockets {
    uint64_t inodes[PORT_MAX_SOCKETS];
    size_t count;
};

/* A process that holds one of those sockets. */
struct port_holder {
    pid_t pid;
    int fd;
    uint64_t inode;
};

/* Fails unless the host is an address of this network namespace. It may wait for a name server. */
int port_open(struct port *port, const char *host, uint16_t number, struct error *error);
void port_release(struct port *port);

void port_list(const struct port *port, struct port_sockets *sockets);
/* Has the privileged process (privileged.h) do the next two for this port. */
void port_allow_privileged(const struct port *port);
/* Finds the one process that, with its descendants, holds all the port's sockets. It reads the descriptors of
 * every process. */
int port_find_holder(const struct port *port, struct port_holder *holder, struct error *error);
/* The same search among a pod's processes, for sockets that the pod has listed itself. */
int port_find_holder_in_pod(uint16_t number, const struct port_sockets *sockets, const struct pod_name *pod,
                            struct port_holder *holder, struct error *error);
/* Whether the process still holds its socket. */
bool port_is_held(const struct port *port, const struct port_holder *holder);
