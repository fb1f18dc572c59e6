#include "daemon/conn/session_log.h"

cJSON *session_log_begin(const struct session *session, const char *event)
{
    const struct services *services = services_of(session->daemon);

    /* A tap prints its session's records, with or without a log. */
    if (!services->audit && !services->is_watched && !session->ops->calls_arrive_late)
        return NULL;
    return audit_record(event, session->id);
}

void session_log_commit(const struct session *session, cJSON *record)
{
    struct audit *audit = services_of(session->daemon)->audit;

    TELL_FEATURES(session->daemon, record_written, session, record);
    if (audit)
        audit_write(audit, record);
    else
        cJSON_Delete(record);
}

void session_log_flush(const struct session *session)
{
    audit_flush(services_of(session->daemon)->audit);
}
