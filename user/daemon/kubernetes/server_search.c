#include "daemon/kubernetes/server_search.h"

#include <errno.h>
#include <string.h>

#include "base/proc/port_owner.h"
#include "base/proc/procfs.h"

struct server_search {
    struct pod *pod;               /* which is not forgotten while it has a search */
    struct connection *connection; /* NULL once that has closed */

    /* The thread uses these. */
    struct pod_name name;
    pid_t sidecar;
    uint16_t port;
    struct port_sockets sockets;
    pid_t found; /* as the sidecar numbers it, or 0 */
    struct error error;
};

/* The number that the process has in its own pid namespace, which is the last on its line, or 0. */
static pid_t own_pid(pid_t pid)
{
    CLEANUP(buffer_release) struct buffer status = {0};
    char *line = procfs_read(pid, &status, "status") < 0 ? NULL : strstr(status.data, "\nNSpid:\t");

    if (!line)
        return 0;
    *strchrnul(line + 1, '\n') = '\0';
    return (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
}

static void run(void *task)
{
    struct server_search *search = task;
    struct port_holder holder;

    if (port_find_holder_in_pod(search->port, &search->sockets, &search->name, &holder, &search->error) < 0)
        return;
    error_set(&search->error, 0,
              "the server on port %u has another pid namespace than the sidecar: set shareProcessNamespace",
              search->port);
    if (procfs_namespace(holder.pid, "pid") == procfs_namespace(search->sidecar, "pid"))
        search->found = own_pid(holder.pid);
}

static void finish(void *task, bool abandoned)
{
    CLEANUP(freep) struct server_search *search = task;

    search->pod->search = NULL;
    if (!abandoned)
        SEND(search->connection, OP_DONE, .done.pid = search->found,
             .done.refusal = search->found ? NULL : search->error.text);
}

int server_search_begin(struct pod *pod, struct worker *worker, const struct control_request *request,
                        struct error *error)
{
    const struct find_server_message *asked = &request->message->find_server;

    if (asked->port < 0 || asked->port > UINT16_MAX || asked->sockets.count > PORT_MAX_SOCKETS)
        return error_set(error, -EINVAL, "\"find_server\" takes a port, and at most %d sockets",
                         PORT_MAX_SOCKETS);
    if (pod->search)
        return error_set(error, -EBUSY, "the daemon is already looking for a server of this pod");

    struct server_search *search = pod->search = memory_new(1, sizeof(*search));

    *search = (struct server_search){pod,
                                     request->connection,
                                     pod->name,
                                     request->connection->credentials.pid,
                                     (uint16_t)asked->port,
                                     .sockets.count = asked->sockets.count};
    for (size_t i = 0; i < asked->sockets.count; i++)
        search->sockets.inodes[i] = (uint64_t)asked->sockets.items[i];
    worker_submit(worker, run, finish, search);
    return 0;
}

void server_search_forget(const struct pods *pods, const struct connection *connection)
{
    const struct pod *pod = pods_find(pods, connection->pod);

    if (pod && pod->search && pod->search->connection == connection)
        pod->search->connection = NULL;
}
