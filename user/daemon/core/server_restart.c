#include "daemon/core/server_restart.h"

#include <string.h>

#include "base/hash.h"
#include "daemon/core/attribution.h"

/* The hash is keyed by the session, so that the next daemon computes the same value. It is never 0. */
static uint32_t hash_command(const struct session *session, const char *argv, size_t length)
{
    const uint64_t key[2] = {strtoull(session->id, NULL, 16), (uint64_t)session->began};

    return (uint32_t)hash_keyed(key, argv, length) ?: 1;
}

static void remove_command(struct server_restarts *exited, size_t index)
{
    memmove(exited->commands + index, exited->commands + index + 1,
            (--exited->count - index) * sizeof(uint32_t));
}

static bool take_command(struct server_restarts *exited, uint32_t command)
{
    for (size_t i = 0; i < exited->count; i++) {
        if (exited->commands[i] == command) {
            remove_command(exited, i);
            return true;
        }
    }
    return false;
}

static void join_server(struct job *job)
{
    job->budget->job.decided = true;
    job->turn.learned = true; /* no call started it */
    job->fallback_limits = ceiling_fallback_limits(NULL, NULL);
    SHARED_STORE(job->budget->job.is_server, true);
    job_assign(job, NULL, EVIDENCE_SERVER);
    attribution_drop_candidates(job);
}

void server_restart_at_exec(struct job *job, const char *argv, size_t length, uint32_t output)
{
    struct session *session = job->session;
    struct server_restarts *exited = &session->server_restarts;

    if (session->ops->jobs_are_calls || job->is_external || job->budget->job.helper ||
        job->budget->job.preexisting || !(job->budget->job.is_server || exited->count))
        return;

    uint32_t command = hash_command(session, argv, length);

    if (!job->budget->job.is_server) {
        job->may_be_server = output == session->output;
        /* A call may run the same command as a part of the server did, but not with the server's stdout. */
        if ((job->candidate_count && !job->may_be_server) || !take_command(exited, command))
            return;
        join_server(job);
    }
    job->budget->job.command = command;
}

void server_restart_at_exit(const struct job *job)
{
    struct server_restarts *exited = &job->session->server_restarts;

    /* What ends while the server starts was only a step of that start. */
    if (!job->budget->job.is_server || !job->budget->job.command || job->session->budget->session.starting)
        return;
    if (exited->count == SERVER_RESTARTS_MAX)
        remove_command(exited, 0);
    exited->commands[exited->count++] = job->budget->job.command;
}

void server_restart_at_reply(const struct call *call)
{
    struct session *session = call->session;
    const struct job *job;

    if (!session->server_restarts.count || session->server_restarts.warned)
        return;
    TAILQ_FOREACH(job, &session->jobs, link) {
        if (!job->may_be_server || !job->live || job->budget->job.is_server ||
            epoch_reached(job->budget->job.epoch, call->facts.first_epoch))
            continue;
        session->server_restarts.warned = true;
        session_notice(
            session,
            "a process of the server has exited, and a different command now has its output. If that "
            "is the new server, it counts as one job, perhaps of an earlier call, and what its calls "
            "start is not held to their limits: restart the session");
        return;
    }
}
