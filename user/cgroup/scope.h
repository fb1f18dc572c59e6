/* Asking systemd for a delegated scope around one process, without blocking. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "base/error.h"

#define SCOPE_MOUNT "/sys/fs/cgroup"

struct scope_request {
    const char *name;
    const char *slice;
    const char *leaving; /* the unit that the process is in, or NULL */
    int pidfd;
    /* Called once, from the event loop, with NULL if the process is in the scope. It may free the scope. */
    void (*done)(void *context, const char *failure);
    void *context;
};

struct scope_call;

/* Whether systemd runs this machine, on cgroup v2. */
bool scope_available(void);
/* Whatever the request points to must outlive the scope_call. The request fails if it would take the process
 * out of a unit that restricts its devices or its network. */
int scope_start(struct event_base *base, const struct scope_request *request, struct scope_call **started,
                struct error *error);
/* Closes the connection to systemd. The unit stays until its last process exits. Accepts NULL. */
void scope_free(struct scope_call *scope);
