#include "daemon/containers/stop.h"

#include <string.h>

#include "base/clock.h"
#include "daemon/conn/connection.h"
#include "daemon/containers/engine_client.h"

enum {
    RETRY_DELAY_MS = 500,
    STOP_ATTEMPTS = 3,
};

/* A path with no version is deprecated, but each version is refused by either old engines or new ones. */
static void ask_engine(struct container *container, const char *method, const char *action, const char *body,
                       engine_handler *done)
{
    const char *kind = container->job->budget->job.role == ROLE_EXEC ? "exec" : "containers";
    CLEANUP(freep) char *target = memory_format("%s /%s/%s/%s", method, kind, container->id, action);

    engine_cancel(container->request);
    container->request =
        engine_send(container->job->session->daemon, &container->owner.access, target, body, done, container);
}

static const char *stop_reason(const struct job *job)
{
    if (job->stopped || (job->call && job->call->facts.stopped))
        return "stopped";
    return job->session->phase == SESSION_OPEN ? "call_end" : "session_end";
}

void container_engine_log_end(struct container *container, const char *reason)
{
    struct job *job = container->job;

    if (job->budget->job.announced == 1)
        container_log(container, "sandbox.destroy", reason ?: stop_reason(job));
    job->budget->job.announced = 2;
}

void container_engine_forget(struct container *container)
{
    container->state = CONTAINER_GONE;
    if (!budget_running(container->job->budget))
        job_retire(container->job);
}

static void on_checked(void *context, int status)
{
    struct container *container = context;

    container->request = NULL;
    session_touch(container->job->session);
    if (status != 404)
        return;
    container_engine_log_end(container, "removed");
    container_engine_forget(container);
}

void container_engine_check(struct container *container)
{
    if (!container->request && container->state != CONTAINER_STOPPING)
        ask_engine(container, "GET", "json", "", on_checked);
}

static void finish_stop(struct container *container, const char *reason)
{
    container_engine_log_end(container, reason);
    container->state = CONTAINER_STOPPED;
    session_touch(container->job->session);
}

/* The container counts as stopped whatever the status, because Podman has no such request, and --rm may have
 * removed it already. */
static void on_policy_cleared(void *context, int status)
{
    struct container *container = context;

    container->request = NULL;
    finish_stop(container, NULL);
    if (status == 404)
        container_engine_check(container);
}

static void on_stopped(void *context, int status)
{
    struct container *container = context;

    container->request = NULL;
    /* A stop lasts only until Docker itself restarts. The update comes second, because Docker undoes one
     * that meets a dying container. */
    if (status == 204 || status == 304 || status == 404) {
        ask_engine(container, "POST", "update", "{\"RestartPolicy\":{\"Name\":\"no\"}}", on_policy_cleared);
    } else if (++container->attempts < STOP_ATTEMPTS) {
        evtimer_add(container->timer, CLOCK_DELAY(RETRY_DELAY_MS));
    } else {
        CLEANUP(freep)
        char *cause = status < 0 ? memory_copy(strerror(-status)) : memory_format("status %d", status);

        session_notice(container->job->session,
                       "the engine did not stop container %.*s (%s), so it may be started again",
                       CONTAINER_SHORT_ID, container->id, cause);
        finish_stop(container, "killed");
    }
}

void container_engine_stop(struct container *container)
{
    container->state = CONTAINER_STOPPING;
    evtimer_del(container->timer);
    ask_engine(container, "POST", "stop?t=0", "", on_stopped);
}
