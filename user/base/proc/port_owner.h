/* Who listens on a local upstream's port. */
#pragma once

#include <netdb.h>
#include <sys/types.h>

#include "http/client/target.h"

enum {
    PORT_MAX_SOCKETS = 256,
};

struct port {
    uint16_t number;
    struct addrinfo *addresses;
    uint64_t socket_mount; /* the id of the kernel's own mount for sockets */
};

/* The listening sockets that a connection to it could reach. */
struct port_sockets {
    uint64_t inodes[PORT_MAX_SOCKETS];
    size_t count;
};

/* A process with one of them. */
struct port_holder {
    pid_t pid;
    int fd;
    uint64_t inode;
};

/* Fails unless the destination is an address of this network namespace. It may wait for a name server. */
int port_open(struct port *port, const struct destination *destination, struct error *error);
void port_release(struct port *port);

void port_list(const struct port *port, struct port_sockets *sockets);
/* Finds the one process that, with its descendants, holds them all. It reads every process's descriptors. */
int port_find_holder(const struct port *port, const struct port_sockets *sockets, struct port_holder *holder,
                     struct error *error);
bool port_is_held(const struct port *port, const struct port_holder *holder);
