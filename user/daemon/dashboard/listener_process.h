/* The daemon's side of the dashboard's listener: it takes the port, starts that process and starts it again,
 * and carries requests and answers. The daemon keeps no copy of the listening socket. */
#pragma once

#include <event2/bufferevent.h>

#include "daemon/conn/options.h"
#include "daemon/dashboard/listener/messages.h"
#include "http/host_port.h"
#include "http/server/tls.h"

struct listener_handlers {
    /* Every text of the request ends in a NUL, and its route exists. Nothing else about it can be trusted.
     * The handler must call listener_process_answer(). */
    void (*request)(void *context, const struct dashboard_request *request);
    /* The listener has gone, and its clients with it. */
    void (*lost)(void *context);
};

struct listener_process {
    const struct dashboard_options *options;
    const struct listener_handlers *handlers;
    void *context;
    struct event_base *base;
    struct host_port address; /* once it has had a port, a restart takes the same one */
    struct tls_copies tls; /* kept for a restart, because the daemon may lose the right to read the files */
    int pidfd;
    struct bufferevent *socket; /* NULL while no listener runs */
    struct error fault;         /* why none runs */
    struct event *timer;
    int64_t started;
    int64_t pause_ms; /* the last pause before a start, or 0 */
};

/* Borrows `options`. */
void listener_process_init(struct listener_process *process, struct event_base *base,
                           const struct dashboard_options *options, const struct host_port *address,
                           const struct listener_handlers *handlers, void *context);
/* Reads the TLS files, takes the port and starts the listener. */
int listener_process_start(struct listener_process *process, struct error *error);
/* Records and logs why no listener runs. It goes on trying if `code` says that the port is taken, or that the
 * address does not exist yet. */
void listener_process_fail(struct listener_process *process, int code, const struct error *error);
void listener_process_release(struct listener_process *process);

void listener_process_answer(struct listener_process *process, struct dashboard_answer answer,
                             const char *body);
