/* A session, its calls and its processes, as the messages that answer `list`. */
#pragma once

#include "daemon/core/job.h"
#include "probe/processes.h"
#include "protocol/channel.h"

cJSON *session_list_describe_session(const struct session *session);
void session_list_send(struct channel *channel, const struct session *session,
                       const struct process_list *process_list);
