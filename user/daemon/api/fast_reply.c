#include "daemon/api/fast_reply.h"

#include "daemon/core/client.h"
#include "daemon/core/job.h"
#include "probe/activity.h"

void fast_reply_answer_ready(struct connection *connection)
{
    const struct session *session = connection->session;
    const struct probe *probe = connection->daemon->probe;
    /* Processes that the probe does not see raise no activity counter, so their gate must ask about every
     * reply. */
    const struct budget *budget = session_unseen_processes(session).present ? NULL : session->budget;
    bool is_trusted = connection_owns_daemon(connection) || connection->credentials.uid == 0;
    int fd = budget ? activity_fd_for_gate(probe, is_trusted) : -1;
    struct control_message answer = {.op = OP_READY_ANSWER};

    /* Only one descriptor can wait in a channel, and a ceiling's matters more. */
    if (fd < 0 || !channel_is_idle(connection->channel)) {
        connection_send(connection, &answer);
        return;
    }
    answer.ready_answer.activity_index = optional_of(activity_index(probe, budget));
    channel_send_fd(connection->channel, &answer, fd);
}

static bool has_job_or_note(const struct client *client)
{
    const struct session *session = client->session;
    const struct job *job;

    if (session->ops->calls_arrive_late || !session_knows_all_jobs(session) ||
        session->own_client.notes.count || client->notes.count)
        return true;
    TAILQ_FOREACH(job, &session->jobs, link) {
        if (job->live && !job->budget->job.is_server && !job->budget->job.helper)
            return true;
    }
    return false;
}

void fast_reply_mark(const struct client *client, struct verdict_message *verdict)
{
    const struct session *session = client->session;
    /* Read first: whatever the test below misses comes later, and changes it. */
    uint32_t activity = session->budget ? activity_read(session->daemon->probe, session->budget) : 0;

    if (has_job_or_note(client))
        return;
    verdict->fast_reply = true;
    if (session->budget)
        verdict->activity = optional_of(activity);
}
