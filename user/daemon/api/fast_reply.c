#include "daemon/api/fast_reply.h"

#include "daemon/core/client.h"
#include "daemon/core/job.h"
#include "probe/activity.h"
#include "protocol/fields.h"

void fast_reply_answer_ready(struct connection *connection)
{
    const struct daemon *daemon = connection->daemon;
    /* The events of an old probe raise no activity counter in this one, so such a gate must ask about every
     * reply. */
    const struct budget *budget = connection->session->drained ? NULL : connection->session->budget;
    int fd = budget ? activity_lend(daemon->probe,
                                    connection_owns_daemon(connection) || connection->credentials.uid == 0)
                    : -1;
    cJSON *answer = fields_new("ready");

    /* One descriptor waits at a time, and a ceiling's matters more. */
    if (fd < 0 || !channel_is_idle(connection->channel)) {
        channel_send(connection->channel, answer);
        return;
    }
    fields_add_integer(answer, "pulse_at", activity_place(daemon->probe, budget));
    channel_send_fd(connection->channel, answer, fd);
}

static bool has_news(const struct session *session)
{
    const struct job *job;

    if (session->tap_sync || !session_knows_all_jobs(session) || cJSON_GetArraySize(session->notes) ||
        (session->speaker && cJSON_GetArraySize(session->speaker->notes)))
        return true;
    TAILQ_FOREACH(job, &session->jobs, link) {
        if (job->live && !job->budget->job.is_server && !job->budget->job.helper)
            return true;
    }
    return false;
}

void fast_reply_mark(const struct session *session, cJSON *verdict)
{
    /* Read first: whatever the test below misses comes later, and changes it. */
    uint32_t activity = session->budget ? activity_read(session->daemon->probe, session->budget) : 0;

    if (has_news(session))
        return;
    fields_add_flag(verdict, "calm", true);
    if (session->budget)
        fields_add_integer(verdict, "pulse", activity);
}
