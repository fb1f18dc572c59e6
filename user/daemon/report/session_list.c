/* The answer to `list`: each session that the operator may see, with its calls and processes. */
#include <string.h>
#include <sys/param.h>

#include "base/proc/procfs.h"
#include "daemon/conn/connection.h"
#include "daemon/conn/describe.h"
#include "daemon/core/probe_events.h"
#include "policy/host_rules.h"
#include "probe/processes.h"
#include "protocol/fields.h"

enum {
    MAX_CANDIDATES = 32,
};

static cJSON *describe_process(const struct process *process, const struct job *job)
{
    const struct job *container = job_sandbox_owner(job);
    cJSON *message = fields_new("process");

    fields_add_integer(message, "pid", process->pid);
    fields_add_integer(message, "ppid", process->ppid);
    describe_attribution(message, job, MAX_CANDIDATES);
    fields_add_text(message, "container", container ? container->external_id : NULL);
    fields_add_integer(message, "memory_bytes", MAX(process->charged, 0) * getpagesize());
    return message;
}

static void send_unstarted_calls(struct connection *connection, const struct session *session)
{
    CLEANUP(cJSON_Deletep) cJSON *calls = cJSON_CreateArray();

    TELL_FEATURES(session->daemon, list_unstarted_calls, session, calls);
    while (calls->child)
        connection_send_document(connection, OP_LISTED_CALL, cJSON_DetachItemFromArray(calls, 0));
}

static void send_session(struct connection *connection, const struct session *session,
                         const struct process_list *fenced)
{
    const struct daemon *daemon = session->daemon;
    cJSON *description = describe_session(session);

    TELL_FEATURES(daemon, session_listed, session, description);
    connection_send_document(connection, OP_LISTED_SESSION, description);
    SESSION_FOREACH_CALL(call, session) {
        if (call_is_live(call))
            connection_send_document(connection, OP_LISTED_CALL, describe_call(call));
    }
    send_unstarted_calls(connection, session);
    for (size_t i = 0; i < fenced->count; i++) {
        const struct process *process = &fenced->processes[i];
        const struct job *job = process->job < daemon->probe->slots ? daemon->jobs[process->job] : NULL;

        if (job && job->session == session && !process->gone && !process->surplus)
            connection_send_document(connection, OP_LISTED_PROCESS, describe_process(process, job));
    }
}

static int compare_pids(const void *a, const void *b)
{
    return (int)((const struct process *)a)->pid - (int)((const struct process *)b)->pid;
}

/* The cause may quote a file that only the daemon's own user can read. */
static const char *show_fault(const struct connection *connection, const char *fault)
{
    return !fault || connection_acts_for(connection, geteuid()) ? fault : "only root is shown the cause";
}

static int64_t count_fence_rules(const struct daemon *daemon)
{
    size_t count = 0;

    while (daemon->ceiling && policy_fence_rule(ceiling_policy(daemon->ceiling), count))
        count++;
    return (int64_t)count;
}

/* The other end reads the command lines itself, because that can block for as long as the process likes. */
static int on_list(const struct control_request *request, struct error *error)
{
    CLEANUP(processes_release) struct process_list fenced = {0};
    struct connection *connection = request->connection;
    struct daemon *daemon = connection->daemon;
    const struct session *session;
    int r = 0;

    if (daemon->probe) {
        probe_events_catch_up(daemon);
        /* A daemon that is out of descriptors must still list its sessions, if with older CPU times. */
        (void)probe_update_cpu(daemon->probe);
        r = processes_read(daemon->probe, &fenced);
    }
    if (r < 0)
        return error_set(error, r, "cannot list the fenced processes: %s", strerror(-r));
    if (fenced.count)
        qsort(fenced.processes, fenced.count, sizeof(*fenced.processes), compare_pids);
    TAILQ_FOREACH(session, &daemon->sessions, link) {
        if (connection_owns(connection, session))
            send_session(connection, session, &fenced);
    }
    SEND(connection, OP_DONE, .done.pid_namespace = (int64_t)procfs_own_namespace("pid"),
         .done.policy_fault = show_fault(connection, services_of(daemon)->policy_fault),
         .done.config_fault = show_fault(connection, services_of(daemon)->config_fault),
         .done.fence_rules = optional_of(count_fence_rules(daemon)));
    return 0;
}

struct feature session_list_feature = {.requests[OP_LIST] = on_list};
