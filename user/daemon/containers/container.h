/* A container, or an exec in one. Its job begins with no process, and lasts while the engine may start one.
 */
#pragma once

#include "daemon/core/job.h"

enum {
    CONTAINER_SHORT_ID = 12, /* digits, as engines show them */
};

enum container_state {
    CONTAINER_ASKED, /* the engine has not answered */
    CONTAINER_OWNED,
    CONTAINER_STOPPING, /* the engine is being told */
    CONTAINER_STOPPED,
    CONTAINER_GONE,
};

struct container {
    struct job *job;
    TAILQ_ENTRY(container) link;
    enum container_state state;
    char id[CONTAINER_ID_LENGTH + 1]; /* empty until it is owned */
    struct container_owner owner;
    bool has_owner;
    struct shared_limit_state limit_state; /* of its sandbox budget */
    struct event *timer;
    struct engine_request *request;
    int attempts;
    int64_t monitor_deadline; /* 0 until its job ends */
};

/* An exec is not a container of its own. */
static inline bool container_is_running(const struct container *container)
{
    return container->id[0] && container->job->budget->job.role == ROLE_CONTAINER &&
           budget_running(container->job->budget);
}

/* For a job that the probe began with a role. */
struct container *container_new(struct job *job);
/* Accepts NULL. */
void container_free(struct container *container);

/* The probe has recorded the id. */
void container_own(struct job *job, const struct container_id *id);
/* A process has entered the job. */
void container_enter(struct job *job);
/* A first process of the job has exited. Tells the agent if that was a new start of a stopped container. */
void container_review_start(struct job *job);
/* Nothing of the job runs. Returns whether something yet may. */
bool container_rest(struct job *job);
void container_note_exit(struct daemon *daemon, const struct probe_event *event);
/* Makes up for lost events. */
void container_sweep(struct daemon *daemon);

/* The job's limits have changed, and with them those that its container shares with its execs. */
void container_limit(struct job *job);
/* The container that a job runs in, if it is one of this daemon's. */
struct container *container_around(const struct job *job);

/* Has the engine stop each container whose job is ending, so that no restart policy brings it back. */
void container_stop_ending(struct daemon *daemon);
/* Whether a process of an ending job may live a little longer, to record its container's end. */
bool container_awaits_monitor(struct daemon *daemon, const struct process *process);
/* Whether the job is a container that its session's end leaves alone, whatever on_session_end defaults to. */
bool container_is_spared(const struct job *job);
/* Whether the engine has yet to be told, or to answer, that this job's container must stop. */
bool container_must_stop(const struct job *job);
/* Tells the gate if this machine has an engine that the probe cannot follow. */
void container_warn_if_blind(struct session *session);
