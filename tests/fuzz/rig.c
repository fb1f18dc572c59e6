#include "rig.h"

#include <signal.h>
#include <sys/socket.h>

#include "daemon/conn/connection.h"
#include "daemon/main/setup.h"
#include "fuzz.h"

struct daemon *rig_open(struct event_base **base)
{
    struct daemon_options options = {.is_private = true, .no_probe = true};
    struct daemon *daemon = NULL;
    struct error error;

    (void)signal(SIGPIPE, SIG_IGN);
    REQUIRE(daemon_new(&options, &daemon, &error) == 0);
    services_of(daemon)->max_sessions = 2;
    *base = daemon->base;
    return daemon;
}

int rig_connect(struct daemon *daemon)
{
    struct credentials credentials;
    int ends[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    credentials_from_pid(&credentials, getuid(), getpid(), 0);
    connection_new(daemon, ends[0], &credentials, true);
    return ends[1];
}

void rig_close(struct daemon *daemon)
{
    event_base_loop(daemon->base, EVLOOP_NONBLOCK);
    daemon_free(daemon);
}
