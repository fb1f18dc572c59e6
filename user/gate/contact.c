#include "gate/contact.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "control/address.h"

bool contact_exists(const char *address)
{
    CLEANUP(closep) int fd = address_connect(address);

    return fd != -ENOENT && fd != -ENOTDIR && fd != -ECONNREFUSED;
}

int contact_open(const char *address, struct error *error)
{
    CLEANUP(closep) int fd = address_connect(address);
    struct ucred listener;
    socklen_t size = sizeof(listener);

    if (fd < 0)
        return error_set(error, fd, "cannot reach a daemon at %s: %s", address, strerror(-fd));
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &listener, &size) < 0)
        return error_set(error, -errno, "cannot tell who listens at %s: %m", address);
    if (listener.uid != 0 && listener.uid != geteuid())
        return error_set(error, -EPERM, "the daemon at %s belongs to uid %u, who is neither root nor you",
                         address, listener.uid);
    return TAKE_FD(fd);
}
