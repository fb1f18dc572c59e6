/* Callbacks and timers of libevent. */
#pragma once

#include <event2/event.h>

#include "base/memory.h"

/* Defines an event callback that hands its context to `function`. */
#define DEFINE_CALLBACK(name, function) \
    static void name(evutil_socket_t fd, short what, void *context) \
    { \
        (void)fd, (void)what; \
        function(context); \
    }

/* A timer that is not pending yet. */
static inline struct event *timer_new(struct event_base *base, event_callback_fn callback, void *context)
{
    struct event *timer = evtimer_new(base, callback, context);

    if (!timer)
        memory_exhausted();
    return timer;
}

/* As event_free(), and accepts NULL. */
static inline void event_release(struct event *event)
{
    if (event)
        event_free(event);
}
