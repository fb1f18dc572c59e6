/* What is particular to a session that a `fence` rule has made. The probe has begun its budget and its first
 * job, and it has no gate that opens or closes it. */
#pragma once

#include "daemon/core/session.h"

/* Whether a rule by pod has made it. */
static inline bool rule_session_is_of_pod(const struct session *session)
{
    return session->fenced_as && session->budget->session.traits & SESSION_IS_POD;
}

/* Makes the session for a budget that the probe has begun. NULL if the probe's tables are full. */
struct session *rule_session_begin(struct daemon *daemon, struct budget *budget,
                                   const struct rule_session *origin);
/* `program` is the path or the name that the rule matched. */
void rule_session_set_names(struct session *session, const char *program);
/* Ends it once its first process is gone, or under a rule by user once all of them are. */
void rule_session_end_if_over(struct session *session);
/* Ends it without harm to any process, after a walk has taken all of them out of the probe. */
void rule_session_end_lifted(struct session *session);
