/* Waits for the results of calls that create or destroy sandboxes. It outlasts their requests, because a
 * result may come late, after a cancellation, or as a task's. */
#pragma once

#include "gate/rpc/request.h"
#include "gate/sandboxes/own_requests.h"
#include "mcp/task_status.h"

enum {
    PENDING_RESULT_SLOT_TIMEOUT_MS = 300000, /* for the result of a create that the client no longer awaits */
    LOOKOUT_MAX_ORPHANS = 1024,
};

struct lookout {
    struct gate *gate;
    TAILQ_HEAD(sightings, sighting) sightings; /* oldest first */
    struct table by_request;
    struct table by_task;
};

void lookout_init(struct lookout *lookout, struct gate *gate);
void lookout_release(struct lookout *lookout);

/* Takes over the stakes of the request's call, which has been forwarded. */
void lookout_add(struct lookout *lookout, struct request *request);
bool lookout_awaits(const struct lookout *lookout, const struct route *route, struct json id);
void lookout_see_reply(struct lookout *lookout, const struct route *route, const struct reply *reply);
void lookout_see_task_status(struct lookout *lookout, const struct task_status *task_status);

/* Gives up the slots of calls that will hardly be answered any more. */
void lookout_expire(struct lookout *lookout);
/* Asks for the results of tasks, which the client will not. Returns whether a creation is still under way;
 * one that was cancelled counts only with `orphans`. */
bool lookout_pursue(struct lookout *lookout, struct voice *voice, bool orphans);
