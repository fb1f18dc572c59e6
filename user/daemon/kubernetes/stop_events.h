/* Tells of each stop in an Event of Kubernetes on the pod, where the pod's owner can read it. */
#pragma once

#include "daemon/core/session.h"
#include "daemon/kubernetes/pods.h"

struct stop_events {
    struct api *api;
    const char *node;
    TAILQ_HEAD(, stop_event) unanswered;
    size_t count;
    struct error fault; /* as it was last logged */
};

void stop_events_init(struct stop_events *events, struct api *api, const char *node);
/* Abandons those that are under way. */
void stop_events_release(struct stop_events *events);
/* Leaves it out if the pod has had many lately, or the API server is behind. The audit log has every stop. */
void stop_events_send(struct stop_events *events, struct pod *pod, const struct session *session,
                      const char *message);
