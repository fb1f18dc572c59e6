#include "daemon/core/server_restart.h"

#include <string.h>

#include "base/hash.h"
#include "daemon/core/job.h"

/* The key is the session's, and not the process's, so that the next daemon gets the same value. Never 0. */
static uint32_t hash_command(const struct session *session, const char *argv, size_t length)
{
    const uint64_t key[2] = {strtoull(session->id, NULL, 16), (uint64_t)session->began};

    return (uint32_t)hash_keyed(key, argv, length) ?: 1;
}

static void remove_command(struct server_restarts *due, size_t index)
{
    memmove(due->commands + index, due->commands + index + 1, (--due->count - index) * sizeof(uint32_t));
}

static bool take_command(struct server_restarts *due, uint32_t command)
{
    for (size_t i = 0; i < due->count; i++) {
        if (due->commands[i] == command) {
            remove_command(due, i);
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
    job_drop_candidates(job);
}

void server_restart_at_exec(struct job *job, const char *argv, size_t length, uint32_t output)
{
    struct session *session = job->session;
    struct server_restarts *due = &session->server_restarts;

    if (session->ops->jobs_are_calls || job->is_external || job->budget->job.helper ||
        job->budget->job.preexisting || !(job->budget->job.is_server || due->count))
        return;

    uint32_t command = hash_command(session, argv, length);

    if (!job->budget->job.is_server) {
        job->may_be_server = output == session->output;
        /* A call may run what the server ran at its start, but does not write to the client. */
        if ((job->candidate_count && !job->may_be_server) || !take_command(due, command))
            return;
        join_server(job);
    }
    job->budget->job.command = command;
}

void server_restart_at_exit(const struct job *job)
{
    struct server_restarts *due = &job->session->server_restarts;

    /* What ends while the server starts was only a step of that start. */
    if (!job->budget->job.is_server || !job->budget->job.command || job->session->budget->session.starting)
        return;
    if (due->count == SERVER_RESTARTS_MAX)
        remove_command(due, 0);
    due->commands[due->count++] = job->budget->job.command;
}

void server_restart_at_reply(const struct call *call)
{
    struct session *session = call->session;
    const struct job *job;

    if (!session->server_restarts.count || session->server_restarts.warned)
        return;
    TAILQ_FOREACH(job, &session->jobs, link) {
        if (!job->may_be_server || !job->live || job->budget->job.is_server ||
            (int32_t)(job->budget->job.epoch - call->first_epoch) >= 0)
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
