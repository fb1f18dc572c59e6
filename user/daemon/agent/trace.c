#include "daemon/agent/trace.h"

#include "daemon/conn/session_log.h"
#include "protocol/fields.h"

void trace_read_environment(struct job *job)
{
    struct command *command = command_of(job);

    if (command && command_first(command) == job)
        (void)traceparent_read(&command->traceparent, exec_env_get(&job->exec_env, TRACEPARENT_VARIABLE));
}

void trace_log_announced(const struct command *command, const struct call *call)
{
    const char *traceparent = traceparent_text(&command->traceparent);
    cJSON *record = traceparent ? session_log_begin(call->session, "call.trace") : NULL;

    if (!record)
        return;
    fields_add_text(record, "call", call->id);
    fields_add_text(record, "traceparent", traceparent);
    session_log_commit(call->session, record);
}
