/* The process of a stdio client. Its death usually closes the gate's stdin, but not while a process that it
 * started holds the other end too. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

struct client {
    struct event *event; /* first a timer, and then the client's pidfd */
    int pidfd;
    bool has_died;
};

/* `began` is when the gate started, by the monotonic clock. */
void client_watch(struct client *client, struct event_base *base, int64_t began);
void client_release(struct client *client);
