#include "daemon/conn/listener.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/proc/descriptors.h"
#include "base/proc/procfs.h"
#include "daemon/conn/connection.h"

enum {
    SPARE_CONNECTIONS = 32, /* beyond a user's sessions, for commands such as ps */
    POD_SHARES = 4,         /* a pod may have this part of its namespace's connections */
    PAUSE_MS = 100,
};

struct listener {
    struct daemon *daemon;
    int fd;
    bool gates;
    const struct pod_name *pod;
    bool lacked_descriptors; /* it has said that descriptors are short */
    struct event *readable;
    struct event *pause;
};

static size_t connections_of(struct daemon *daemon, uid_t uid)
{
    uid_t owner = user_owner_of(daemon, uid);
    const struct connection *connection;
    size_t count = 0;

    TAILQ_FOREACH(connection, &services_of(daemon)->connections, link)
        count +=
            connection->credentials.uid == uid || user_owner_of(daemon, connection->credentials.uid) == owner;
    return count;
}

static size_t connections_of_pod(const struct listener *listener)
{
    const struct connection *connection;
    size_t count = 0;

    TAILQ_FOREACH(connection, &services_of(listener->daemon)->connections, link)
        count += pod_is(connection->pod, listener->pod);
    return count;
}

/* A private daemon takes further gates only from inside its own gate's fence. */
static bool may_be_gate(const struct listener *listener, const struct credentials *credentials)
{
    const struct connection *first = TAILQ_FIRST(&services_of(listener->daemon)->connections);

    if (!listener->gates)
        return credentials_is(credentials, &services_of(listener->daemon)->owner_gate);
    return !listener->daemon->is_private ||
           (first && first->is_gate && first->credentials.uid == credentials->uid &&
            procfs_descends_from(credentials->pid, first->credentials.pid));
}

/* The last descriptors are kept for the sessions that exist, because signalling a process needs one. */
static bool lacks_descriptors(struct listener *listener)
{
    bool lacked_descriptors = !descriptors_to_spare();

    if (lacked_descriptors && !listener->lacked_descriptors)
        log_notice("too many open files; new connections are refused until some close");
    listener->lacked_descriptors = lacked_descriptors;
    return lacked_descriptors;
}

/* Why a new connection is refused, or NULL. */
static char *find_refusal(struct listener *listener, const struct credentials *credentials)
{
    size_t most = services_of(listener->daemon)->max_sessions + SPARE_CONNECTIONS;

    if (listener->pod && connections_of_pod(listener) >= most / POD_SHARES)
        return memory_format("this pod has %zu connections to the daemon, which is the most: close some",
                             most / POD_SHARES);
    if (connections_of(listener->daemon, credentials->uid) >= most)
        return memory_format("this user has %zu connections to the daemon, which is the most: close some",
                             most);
    if (lacks_descriptors(listener))
        return memory_copy("the daemon has too many open files: end some sessions, or raise its limit");
    return NULL;
}

static void accept_one(struct listener *listener)
{
    struct daemon *daemon = listener->daemon;
    CLEANUP(closep) int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct credentials credentials;

    if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS)) {
        (void)lacks_descriptors(listener);
        /* The socket stays readable, and the loop would spin. */
        event_del(listener->readable);
        evtimer_add(listener->pause, CLOCK_DELAY(PAUSE_MS));
    }
    if (fd < 0 || credentials_from_socket(&credentials, fd) < 0)
        return;
    if (listener->pod)
        credentials.uid = pod_namespace_uid(listener->pod->namespace);

    CLEANUP(freep) char *refusal = find_refusal(listener, &credentials);
    struct connection *connection =
        connection_new(daemon, TAKE_FD(fd), &credentials, may_be_gate(listener, &credentials));

    connection->is_inner = listener->gates && daemon->is_private;
    if (listener->pod) {
        connection->pod = memory_new(1, sizeof(*connection->pod));
        *connection->pod = *listener->pod;
        /* A pod chooses its own groups. */
        connection->is_approver = false;
    }
    if (refusal) {
        connection_fail(connection, refusal);
        connection_free(connection);
    }
}

static void resume(struct listener *listener)
{
    event_add(listener->readable, NULL);
}

DEFINE_CALLBACK(on_readable, accept_one)
DEFINE_CALLBACK(on_pause_over, resume)

struct listener *listener_new(struct daemon *daemon, int fd, bool gates)
{
    struct listener *listener = memory_new(1, sizeof(*listener));

    *listener = (struct listener){
        .daemon = daemon,
        .fd = fd,
        .gates = gates,
        .readable = event_new(daemon->base, fd, EV_READ | EV_PERSIST, on_readable, listener),
        .pause = daemon_timer(daemon, on_pause_over, listener),
    };
    resume(listener);
    return listener;
}

struct listener *listener_new_for_pod(struct daemon *daemon, int fd, const struct pod_name *pod)
{
    struct listener *listener = listener_new(daemon, fd, true);

    listener->pod = pod;
    return listener;
}

void listener_free(struct listener *listener)
{
    if (!listener)
        return;
    event_free(listener->readable);
    event_free(listener->pause);
    close(listener->fd);
    free(listener);
}
