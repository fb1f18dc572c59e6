/* A tap learns of a call only as the server reads it, so a job can be older than its call's admission. The
 * job therefore waits, with its events, until the tap has read up to the time of its fork. */
#pragma once

#include "daemon/conn/connection.h"
#include "daemon/core/job.h"

struct tap_sync {
    struct resources provisional; /* for a waiting job: as loose as any call's */
    struct buffer events;
    size_t waiting;    /* jobs */
    uint64_t asked_at; /* nanoseconds; 0 unless the tap has yet to answer */
    struct event *wait_timer;
};

int tap_sync_begin(struct session *session, const cJSON *provisional, struct error *error);
void tap_sync_free(struct tap_sync *tap_sync);

/* Each returns whether it has taken the job, or the event, for later. */
bool tap_sync_hold_job(struct job *job);
bool tap_sync_hold_event(struct job *job, const struct probe_event *event, const char *argv, size_t length);
/* Waits for the tap no longer. */
void tap_sync_flush(struct session *session);

int tap_sync_on_synced(struct connection *connection, const cJSON *message, struct error *error);
