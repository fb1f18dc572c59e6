#include "daemon/api/operator_requests.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/text.h"
#include "daemon/approvals/pending.h"
#include "daemon/attach/attachment.h"
#include "daemon/core/probe_events.h"
#include "daemon/report/audit_events.h"
#include "daemon/report/session_list.h"
#include "protocol/fields.h"

enum {
    MAX_APPROVALS_TEXT = 12 << 20, /* a channel closes once much more is unsent */
};

static void catch_up(struct daemon *daemon)
{
    if (daemon->probe)
        probe_events_catch_up(daemon);
}

static int compare_pids(const void *a, const void *b)
{
    return (int)((const struct process *)a)->pid - (int)((const struct process *)b)->pid;
}

/* Command lines are left to the client: reading one can block for as long as its process likes. */
int operator_list(struct connection *connection, const cJSON *message, struct error *error)
{
    CLEANUP(processes_release) struct process_list process_list = {0};
    struct daemon *daemon = connection->daemon;
    struct stat pid_namespace = {0};
    const struct session *session;

    (void)message;
    catch_up(daemon);
    /* A daemon that is out of descriptors must still list its sessions, if with older CPU times. */
    if (daemon->probe)
        (void)probe_update_cpu(daemon->probe);

    int r = daemon->probe ? processes_read(daemon->probe, &process_list) : 0;

    if (r < 0)
        return error_set(error, r, "cannot list the fenced processes: %s", strerror(-r));
    if (process_list.count)
        qsort(process_list.processes, process_list.count, sizeof(*process_list.processes), compare_pids);
    TAILQ_FOREACH(session, &daemon->sessions, link) {
        if (connection_owns(connection, session))
            session_list_send(connection->channel, session, &process_list);
    }

    cJSON *done = fields_new("done");

    (void)stat("/proc/self/ns/pid", &pid_namespace);
    fields_add_integer(done, "pid_namespace", (int64_t)pid_namespace.st_ino);
    channel_send(connection->channel, done);
    return 0;
}

static void stop_call(struct call *call, const char *what)
{
    if (!call->stopped)
        call_halt(call,
                  memory_format("forkfence: stopped %s: an operator stopped %s. Ask before you try again.",
                                call->tool, what));
}

/* Neither `on_session_end: keep` nor --observe spares anything from an operator. */
static void keep_nothing(struct limits *limits)
{
    resources_set(&limits->resources, RESOURCE_ON_SESSION_END, ACTION_KILL);
    limits->observed &= ~(1U << RESOURCE_ON_SESSION_END);
}

static void stop_session(struct session *session)
{
    struct call_list *lists[] = {&session->in_flight, &session->recent, &session->kept_for_jobs};
    struct call *call;
    struct job *job;

    if (session->attachment)
        session->attachment->kills_jobs = true;
    keep_nothing(&session->limits);
    resources_set(&session->wanted, RESOURCE_ON_SESSION_END, ACTION_KILL);
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        TAILQ_FOREACH(call, lists[i], link)
            keep_nothing(&call->limits);
    }
    TAILQ_FOREACH(call, &session->in_flight, link)
        stop_call(call, "the session");
    TAILQ_FOREACH(job, &session->jobs, link) {
        if (job->live && session->phase == SESSION_CLOSED)
            job_end(job);
    }
    connection_fail(session->connection, "an operator stopped the session");
    session_terminate(session);
}

static struct call *find_call(struct session *session, const char *id)
{
    struct call_list *lists[] = {&session->in_flight, &session->recent, &session->kept_for_jobs};
    struct call *call;

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        TAILQ_FOREACH(call, lists[i], link) {
            if (call_is_live(call) && text_equal(call->id, id))
                return call;
        }
    }
    return NULL;
}

static bool kill_job(struct session *session, const char *id, uid_t uid)
{
    char own[CALL_ID_SIZE];
    struct job *job;

    TAILQ_FOREACH(job, &session->jobs, link) {
        if (job->live && job_format_id(job, own) && text_equal(own, id)) {
            record_job_kill(job, uid);
            job_end(job);
            return true;
        }
    }
    return false;
}

static bool kill_within(struct session *session, const char *id, uid_t uid)
{
    struct call *call = find_call(session, id);

    if (!call && !text_equal(session->id, id))
        return kill_job(session, id, uid);
    record_kill(session, call, uid);
    if (call)
        stop_call(call, "this call");
    else
        stop_session(session);
    audit_flush(session->daemon->audit);
    return true;
}

static int send_found(struct connection *connection, bool found)
{
    cJSON *done = fields_new("done");

    fields_add_flag(done, "found", found);
    channel_send(connection->channel, done);
    return 0;
}

int operator_kill(struct connection *connection, const cJSON *message, struct error *error)
{
    const char *id = fields_text(message, "id") ?: "";
    struct session *session;

    if (connection_is_fenced(connection))
        return error_set(error, -EPERM, "a fenced process may not stop anything; run this outside the fence");
    catch_up(connection->daemon);
    TAILQ_FOREACH(session, &connection->daemon->sessions, link) {
        if (connection_owns(connection, session) && kill_within(session, id, connection->credentials.uid))
            break;
    }
    return send_found(connection, session);
}

int operator_approvals(struct connection *connection, const cJSON *message, struct error *error)
{
    CLEANUP(cJSON_Deletep) cJSON *descriptions = cJSON_CreateArray();
    cJSON *done = fields_new("done");

    (void)message, (void)error;
    approval_list(connection, descriptions);
    for (size_t sent = 0; descriptions->child && sent < MAX_APPROVALS_TEXT;) {
        CLEANUP(freep) char *text = cJSON_PrintUnformatted(descriptions->child);

        if (!text)
            memory_exhausted();
        sent += strlen(text);
        channel_send(connection->channel, cJSON_DetachItemFromArray(descriptions, 0));
    }
    fields_add_integer(done, "left_out", cJSON_GetArraySize(descriptions));
    channel_send(connection->channel, done);
    return 0;
}

int operator_decide(struct connection *connection, const cJSON *message, struct error *error)
{
    int r = approval_decide(connection, fields_text(message, "id") ?: "", fields_flag(message, "allow"),
                            fields_text(message, "reason"), error);

    return r == 0 || r == -ENOENT ? send_found(connection, r == 0) : r;
}
