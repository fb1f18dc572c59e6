#include "daemon/api/fast_reply.h"

#include "daemon/core/client.h"
#include "daemon/core/job.h"
#include "probe/activity.h"
#include "protocol/fields.h"

void lull_answer_ready(struct peer *peer)
{
    const struct daemon *daemon = peer->daemon;
    /* The events of an old probe raise no pulse in this one, so such a gate must ask about every reply. */
    const struct budget *budget = peer->session->drained ? NULL : peer->session->budget;
    int fd = budget ? pulse_lend(daemon->probe, peer_owns_daemon(peer) || peer->caller.uid == 0) : -1;
    cJSON *answer = fields_new("ready");

    /* One descriptor waits at a time, and a ceiling's matters more. */
    if (fd < 0 || !channel_is_idle(peer->channel)) {
        channel_send(peer->channel, answer);
        return;
    }
    fields_add_integer(answer, "pulse_at", pulse_place(daemon->probe, budget));
    channel_send_fd(peer->channel, answer, fd);
}

static bool has_news(const struct session *session)
{
    const struct job *job;

    if (session->lag || !session_knows_all_jobs(session) || cJSON_GetArraySize(session->notes) ||
        (session->speaker && cJSON_GetArraySize(session->speaker->notes)))
        return true;
    TAILQ_FOREACH(job, &session->jobs, link) {
        if (job->live && !job->budget->job.serves && !job->budget->job.helper)
            return true;
    }
    return false;
}

void lull_mark(const struct session *session, cJSON *verdict)
{
    /* Read first: whatever the test below misses comes later, and changes it. */
    uint32_t pulse = session->budget ? pulse_read(session->daemon->probe, session->budget) : 0;

    if (has_news(session))
        return;
    fields_add_flag(verdict, "calm", true);
    if (session->budget)
        fields_add_integer(verdict, "pulse", pulse);
}
