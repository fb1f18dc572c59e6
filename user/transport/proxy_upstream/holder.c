#include "transport/proxy_upstream/holder.h"

#include <errno.h>
#include <poll.h>

#include "protocol/query.h"

/* In place of a descriptor's number, which only the daemon has seen. */
#define FOUND_BY_DAEMON (-1)

struct search {
    pid_t pid;
    struct error *error;
};

static bool on_answer(void *context, const struct query_answer *answer)
{
    struct search *search = context;

    search->pid = (pid_t)answer->done.pid;
    if (answer->done.refusal)
        error_set(search->error, 0, "%s", answer->done.refusal);
    return false;
}

/* A daemon that is older, or that is not reached from a pod, leaves the error as it is. */
static pid_t ask_daemon(const struct upstream_server *server, const struct port_sockets *sockets,
                        struct error *error)
{
    int64_t inodes[PORT_MAX_SOCKETS];
    struct control_message request = {OP_FIND_SERVER,
                                      .find_server = {server->port.number, {inodes, sockets->count}}};
    struct search search = {.error = error};
    struct error ignored;

    for (size_t i = 0; i < sockets->count; i++)
        inodes[i] = (int64_t)sockets->inodes[i];
    (void)query_once(server->loop_owner->address, &request, on_answer, &search, &ignored);
    return search.pid;
}

int holder_find(struct upstream_server *server, const struct port_sockets *sockets, struct error *error)
{
    int r = port_find_holder(&server->port, &server->holder, error);
    pid_t pid = r == -ESRCH && server->loop_owner->address ? ask_daemon(server, sockets, error) : 0;

    if (pid <= 0)
        return r;
    server->holder = (struct port_holder){pid, FOUND_BY_DAEMON, sockets->inodes[0]};
    return 0;
}

bool holder_listens_now(const struct upstream_server *server)
{
    struct port_sockets sockets;

    if (server->holder.fd != FOUND_BY_DAEMON)
        return port_is_held(&server->port, &server->holder);
    port_list(&server->port, &sockets);
    for (size_t i = 0; i < sockets.count; i++) {
        if (sockets.inodes[i] == server->holder.inode)
            return true;
    }
    return false;
}

bool holder_still_listens(const struct upstream_server *server)
{
    if (server->holder.fd != FOUND_BY_DAEMON)
        return port_is_held(&server->port, &server->holder);
    return poll(&(struct pollfd){.fd = server->pidfd, .events = POLLIN}, 1, 0) == 0;
}
