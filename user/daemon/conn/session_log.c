#include "daemon/conn/session_log.h"

#include "daemon/conn/describe.h"

cJSON *session_log_begin(const struct session *session, const char *event)
{
    const struct services *services = services_of(session->daemon);

    /* A tap prints its session's records, with or without a log. */
    if (!services->audit && !services->is_watched && !session->ops->calls_arrive_late)
        return NULL;
    return audit_record(event, session->id);
}

void session_log_write(struct daemon *daemon, uid_t owner, cJSON *record)
{
    struct audit *audit = services_of(daemon)->audit;

    if (!audit)
        cJSON_Delete(record);
    else if (daemon->is_private)
        audit_write(audit, record);
    else
        audit_write_owned(audit, record, owner);
}

void session_log_commit(const struct session *session, cJSON *record)
{
    describe_pod(record, session);
    TELL_FEATURES(session->daemon, record_written, session, record);
    session_log_write(session->daemon, session->user->uid, record);
}

void session_log_flush(const struct session *session)
{
    audit_flush(services_of(session->daemon)->audit);
}
