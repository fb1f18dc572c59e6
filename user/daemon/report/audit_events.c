/* Turns the core's events into records of the audit log. docs/reference/events.md describes them. */
#include <sys/param.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/json/json.h"
#include "base/mask.h"
#include "base/proc/exit_code.h"
#include "base/text.h"
#include "daemon/conn/describe.h"
#include "daemon/conn/session_log.h"
#include "daemon/core/disk_usage.h"
#include "mcp/traceparent.h"

/* For the reason of a kill, which must be in the log even if the daemon is killed next. */
static void commit_at_once(const struct session *session, cJSON *record)
{
    session_log_commit(session, record);
    session_log_flush(session);
}

static void on_session_started(struct session *session)
{
    const struct probe *probe = session->daemon->probe;
    cJSON *record = session_log_begin(session, "session.start");

    if (!record)
        return;
    fields_add_text(record, "name", session->name);
    fields_add_text(record, "grant", session->own_client.grant);
    fields_add_integer(record, "uid", session->uid);
    fields_add(record, "command", describe_command(session, SIZE_MAX));
    fields_add_text(record, "mechanism", probe ? probe->mechanism->name : "none");
    fields_add_flag(record, "observe", session->observe);
    describe_rule(record, session);
    if (session->profile)
        fields_add_text(record, "agent", session->profile);
    session_log_commit(session, record);
}

static void on_session_ended(struct session *session, int64_t kept)
{
    cJSON *record = session->started ? session_log_begin(session, "session.end") : NULL;

    if (!record)
        return;
    fields_add_integer(record, "reaped", session->reaped);
    fields_add_integer(record, "killed", session->killed);
    fields_add_integer(record, "kept", kept);
    if (session->end_reason)
        fields_add_text(record, "reason", session->end_reason);
    session_log_commit(session, record);
}

static void add_client(cJSON *record, const struct client *client)
{
    fields_add_text(record, "party", client->id);
    fields_add_text(record, "grant", client->grant);
}

static void on_client_left(const struct client *client, const char *reason)
{
    const struct session *session = client->session;
    cJSON *record =
        session->started && session->phase == SESSION_OPEN ? session_log_begin(session, "party.end") : NULL;

    if (!record)
        return;
    add_client(record, client);
    if (reason)
        fields_add_text(record, "reason", reason);
    session_log_commit(session, record);
}

/* The id goes into the log as it was sent, so it must be one JSON scalar, on one line. */
static cJSON *request_id_item(const char *text)
{
    struct json_fault fault;
    struct json id = {0};

    if (!text || json_scan(text, strlen(text), 0, &id, &fault) < 0 || json_type(id) > JSON_STRING)
        return cJSON_CreateNull();

    CLEANUP(freep) char *bare = memory_copy_n(id.start, id.length);

    return cJSON_CreateRaw(bare);
}

static void on_call_decided(const struct client *client, const struct call_decision *decision)
{
    cJSON *record = session_log_begin(client->session, "call.start");
    struct traceparent parent;
    char id[CALL_ID_SIZE];

    if (!record)
        return;
    call_format_id(client->session, decision->number, id);
    fields_add_text(record, "call", id);
    fields_add(record, "request_id", request_id_item(decision->request_id));
    fields_add_text(record, "tool", decision->tool);
    fields_add_text(record, "decision", decision->is_held ? "hold" : decision->rule ? "deny" : "allow");
    fields_add_text(record, "rule", decision->rule);
    /* The session's start says so too, but this line may outlast it. */
    if (decision->rule && client->session->observe)
        fields_add_flag(record, "observe", true);
    if (traceparent_read(&parent, decision->traceparent))
        fields_add_text(record, "traceparent", parent.text);
    if (client->number)
        add_client(record, client);
    session_log_commit(client->session, record);
}

static int64_t peak_of(const struct call *call, enum meter meter)
{
    return MAX(call->budget ? call->budget->peak[meter] : 0, call->facts.turn.peak[meter]);
}

static cJSON *programs_item(const struct buffer *names)
{
    cJSON *list = cJSON_CreateArray();

    for (size_t at = 0; at < names->length; at += strlen(names->data + at) + 1) {
        CLEANUP(buffer_release) struct buffer name = {0};

        json_add_string(&name, names->data + at, strlen(names->data + at));
        cJSON_AddItemToArray(list, cJSON_CreateRaw(name.data));
    }
    return list;
}

/* These repeat what earlier records have said, so that one line tells whose call it was. */
static void add_origin(cJSON *record, const struct session *session, const struct call *call)
{
    fields_add_text(record, "tool", call ? call->facts.tool : NULL);
    fields_add_text(record, "name", session->name);
    fields_add_integer(record, "uid", session->uid);
}

/* `duration_ms` and `reply_ms` include the call's pauses, but not the time for which it was held. */
static void add_wait(cJSON *record, const struct call *call)
{
    int64_t waited_ms = call_waited_ms(call);

    fields_add_integer(record, "waited_ms", waited_ms);
    if (!waited_ms)
        return;
    fields_add_text(record, "waited_for", call->wait.cause);
    fields_add_integer(record, "paused_ms", call_paused_ms(call));
    if (call->facts.answered)
        fields_add_integer(record, "reply_paused_ms", call->wait.reply_paused_ms);
}

static void on_call_ended(const struct call *call)
{
    static const struct budget unused;
    const struct budget *budget = call->budget ? call->budget : &unused;
    int64_t ended = call->was_heard_late && !call->has_run ? call->facts.answered : clock_monotonic();
    cJSON *record = session_log_begin(call->session, "call.end");

    if (!record)
        return;
    fields_add_text(record, "call", call->id);
    fields_add_text(record, "outcome", call->facts.stopped ? "stopped" : call->facts.outcome);
    fields_add_integer(record, "duration_ms", ended - call->facts.started);
    /* A daemon that adopts an answered call does not know when its reply came. */
    if (call->facts.answered)
        fields_add_integer(record, "reply_ms", call->facts.answered - call->facts.started);
    fields_add_integer(record, "peak_processes", peak_of(call, METER_PROCESSES));
    fields_add_integer(record, "peak_threads", peak_of(call, METER_THREADS));
    fields_add_integer(record, "peak_memory_bytes", peak_of(call, METER_MEMORY) * getpagesize());
    fields_add_integer(record, "cpu_ms", (budget_use(budget, METER_CPU) + call->facts.turn.cpu_used) / 1000);
    describe_written(record, "disk_write_bytes", call_disk_writes(call));
    describe_written(record, "peak_disk_write_bytes", call_peak_disk_writes(call));
    add_wait(record, call);
    if (call->facts.is_command)
        fields_add(record, "programs", programs_item(&call->programs));
    add_origin(record, call->session, call);
    session_log_commit(call->session, record);
}

static cJSON *begin_process(const struct job *job, const struct probe_event *event, const char *name)
{
    /* The log is of what agents and servers do, and not of every command that a person types. */
    cJSON *record = job->session->fenced_as == FENCED_AS_USER ? NULL : session_log_begin(job->session, name);

    if (!record)
        return NULL;
    fields_add_integer(record, "pid", event->pid);
    fields_add_integer(record, "ppid", event->ppid);
    describe_attribution(record, job, SIZE_MAX);
    return record;
}

static void on_process_exec(const struct job *job, const struct probe_event *event, const char *argv,
                            size_t length)
{
    cJSON *record = begin_process(job, event, "process.exec");

    if (!record)
        return;
    fields_add(record, "argv", mask_argv_array(argv, length));
    if (event->truncated)
        fields_add_flag(record, "truncated", true);
    session_log_commit(job->session, record);
}

static void on_process_found(const struct job *job, const struct process *process, const struct buffer *argv)
{
    struct probe_event event = {.pid = process->pid, .ppid = process->ppid};
    cJSON *record = begin_process(job, &event, "process.found");

    if (!record)
        return;
    fields_add(record, "argv", mask_argv_array(buffer_text(argv), argv->length));
    fields_add_integer(record, "memory_bytes", process->charged * getpagesize());
    session_log_commit(job->session, record);
}

static void on_process_exit(struct job *job, const struct probe_event *event)
{
    cJSON *record = begin_process(job, event, "process.exit");
    int status = (int)event->status;

    if (!record)
        return;
    fields_add_integer(record, "status", exit_code_of(status));
    if (WIFSIGNALED(status))
        fields_add_integer(record, "signal", WTERMSIG(status));
    session_log_commit(job->session, record);
}

static void on_limit_hit(const struct session *session, const struct call *call, const struct job *job,
                         const struct breach *breach, enum limit_action action)
{
    cJSON *record = session_log_begin(session, "limit");

    if (!record)
        return;
    fields_add_text(record, "call", call ? call->id : NULL);
    fields_add_text(record, "limit", resource_name(breach->resource));
    if (breach->max == RESOURCE_UNLIMITED)
        fields_add_text(record, "max", NULL);
    else if (resource_is_duration(breach->resource))
        fields_add(record, "max", cJSON_CreateNumber((double)breach->max / 1000));
    else
        fields_add_integer(record, "max", (int64_t)breach_amount(breach));
    fields_add_text(record, "action", limit_action_name(action));
    fields_add_text(record, "level", breach_level_name(breach->level));
    describe_job_id(record, job);
    if (job && job->evidence == EVIDENCE_SHARED)
        fields_add(record, "candidates", describe_candidates(job, SIZE_MAX));
    add_origin(record, session, call);
    fields_add_text(record, "command", breach->command);
    fields_add_text(record, "message", breach->message);
    commit_at_once(session, record);
}

static void on_operator_killed(const struct session *session, const struct call *call, const struct job *job,
                               uid_t operator_uid)
{
    cJSON *record = session_log_begin(session, "kill");

    if (!record)
        return;
    fields_add_text(record, "call", call ? call->id : NULL);
    describe_job_id(record, job);
    fields_add_integer(record, "uid", operator_uid);
    commit_at_once(session, record);
}

static void on_events_lost(struct daemon *daemon, uint64_t count)
{
    const struct session *only = daemon->is_private ? TAILQ_FIRST(&daemon->sessions) : NULL;
    struct audit *audit = services_of(daemon)->audit;

    if (!audit)
        return;

    cJSON *record = audit_record("lost", only ? only->id : NULL);

    fields_add_integer(record, "count", (int64_t)count);
    audit_write(audit, record);
}

static void on_session_closed(struct session *session)
{
    session_log_flush(session);
}

struct feature audit_events_feature = {
    .events.session_started = on_session_started,
    .events.session_ended = on_session_ended,
    .events.session_closed = on_session_closed,
    .events.client_left = on_client_left,
    .events.call_decided = on_call_decided,
    .events.call_ended = on_call_ended,
    .events.process_exec = on_process_exec,
    .events.process_found = on_process_found,
    .events.process_exit = on_process_exit,
    .events.limit_hit = on_limit_hit,
    .events.operator_killed = on_operator_killed,
    .events.events_lost = on_events_lost,
};
