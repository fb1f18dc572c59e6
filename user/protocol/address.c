#include "protocol/address.h"

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

enum {
    LARGEST_SOCKET_TABLE = 64 << 20,
};

#define LISTENING " 00010000 " /* the Flags column of /proc/net/unix */

static int open_socket(const char *address, bool to_bind)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    size_t length = strlen(address);

    if (length >= sizeof(name.sun_path))
        return -ENAMETOOLONG;
    memcpy(name.sun_path, address, length);
    if (address[0] == '@')
        name.sun_path[0] = '\0';

    CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);

    if (fd < 0 || (to_bind ? bind : connect)(fd, (const struct sockaddr *)&name, size) < 0)
        return -errno;
    return TAKE_FD(fd);
}

int address_connect(const char *address)
{
    return open_socket(address, false);
}

int address_listen(const char *address)
{
    CLEANUP(closep) int fd = open_socket(address, true);

    if (fd < 0)
        return fd;
    return listen(fd, SOMAXCONN) < 0 ? -errno : TAKE_FD(fd);
}

int address_listen_for_all(const char *path)
{
    mode_t mask = umask(0111);
    int fd = address_listen(path);

    umask(mask);
    return fd;
}

char *address_private_prefix(const char *state_path)
{
    struct stat status = {0};

    if (!state_path)
        return memory_copy(ADDRESS_ANY_PRIVATE "none/");
    (void)stat(state_path, &status);
    return memory_format(ADDRESS_ANY_PRIVATE "%llx-%llx/", (unsigned long long)status.st_dev,
                         (unsigned long long)status.st_ino);
}

char *address_of_agent(pid_t gate)
{
    return memory_format("@forkfence-agent/%d", gate);
}

char *address_of_hooks(pid_t gate)
{
    return memory_format("@forkfence-hooks/%d", gate);
}

int address_find(const char *prefix, struct buffer *addresses)
{
    CLEANUP(buffer_release) struct buffer table = {0};
    int r = buffer_read_file(&table, "/proc/self/net/unix", LARGEST_SOCKET_TABLE);
    char *rest = table.data;

    for (char *line; r == 0 && (line = strsep(&rest, "\n"));) {
        const char *name = strrchr(line, ' ');

        if (name && strstr(line, LISTENING) && strncmp(name + 1, prefix, strlen(prefix)) == 0)
            buffer_add(addresses, name + 1, strlen(name + 1) + 1);
    }
    return r;
}
