/* A tap learns of a call only as the server reads it, so a job can be older than its call's admission. The
 * job therefore waits, with its events, until the tap has read up to the time of its fork. */
#pragma once

#include "daemon/conn/connection.h"
#include "daemon/core/job.h"

struct lag {
    struct resources provisional; /* for a waiting job: as loose as any call's */
    struct buffer events;
    size_t waiting;    /* jobs */
    uint64_t asked_at; /* nanoseconds; 0 unless the tap has yet to answer */
    struct event *wait_timer;
};

int lag_begin(struct session *session, const cJSON *provisional, struct error *error);
void lag_free(struct lag *lag);

/* Each returns whether it has taken the job, or the event, for later. */
bool lag_hold_job(struct job *job);
bool lag_hold_event(struct job *job, const struct probe_event *event, const char *argv, size_t length);
/* Waits for the tap no longer. */
void lag_flush(struct session *session);

int lag_on_synced(struct peer *peer, const cJSON *message, struct error *error);
