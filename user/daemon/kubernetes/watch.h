/* Follows the metadata of some objects of Kubernetes. It never asks for a spec, so no pod's environment
 * reaches the daemon. It never asks for a list either, which one tenant's large annotations could make too
 * long to hold: a watch from version 0 begins with every object, one at a time. */
#pragma once

#include <cjson/cJSON.h>

#include "daemon/kubernetes/api.h"

struct watch;

/* None of these may free the watch. */
struct watch_handlers {
    /* Between these two, every object comes as `changed`, so whatever does not come has been deleted. The
     * second can take minutes to follow, and the first may come again before it. */
    void (*listing_begins)(void *context);
    void (*listing_ends)(void *context);
    void (*changed)(void *context, const cJSON *metadata);
    void (*deleted)(void *context, const cJSON *metadata);
};

/* `path` is that of the objects' collection, with a fieldSelector. `loss` says what it costs if the objects
 * cannot be followed. The first request goes out from the event loop. */
struct watch *watch_new(struct api *api, struct event_base *base, const char *path, const char *loss,
                        const struct watch_handlers *handlers, void *context);
/* Accepts NULL. */
void watch_free(struct watch *watch);
/* Whether an event has come, and no request has failed since. */
bool watch_is_current(const struct watch *watch);
