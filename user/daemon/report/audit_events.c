#include "daemon/report/audit_events.h"

#include <sys/param.h>
#include <sys/wait.h>

#include "audit/mask.h"
#include "base/clock.h"
#include "base/json/json.h"
#include "base/text.h"
#include "daemon/conn/connection.h"
#include "daemon/core/client.h"
#include "daemon/report/recent_stops.h"
#include "protocol/fields.h"

static cJSON *begin(const struct session *session, const char *event)
{
    return session->daemon->audit || session->daemon->subscriber || session->tap_sync
               ? audit_record(event, session->id)
               : NULL;
}

/* A tap shows its session's records as they come. */
static void commit(const struct session *session, cJSON *record)
{
    if (session->daemon->subscriber)
        session->daemon->subscriber->hear_record(session->daemon->subscriber, session, record);
    if (session->tap_sync && session->connection) {
        cJSON *message = fields_new("record");

        fields_add(message, "record", cJSON_Duplicate(record, true));
        channel_send(session->connection->channel, message);
    }
    if (session->daemon->audit)
        audit_write(session->daemon->audit, record);
    else
        cJSON_Delete(record);
}

/* A busy log gathers lines, which a daemon that is killed loses. The reason for a kill must not be one. */
static void commit_at_once(const struct session *session, cJSON *record)
{
    commit(session, record);
    audit_flush(session->daemon->audit);
}

void record_session_start(struct session *session)
{
    const struct probe *probe = session->daemon->probe;
    cJSON *record = session->started ? NULL : begin(session, "session.start");

    session->started = true;
    if (!record)
        return;
    fields_add_text(record, "name", session->name);
    fields_add_text(record, "grant", session->grant);
    fields_add_integer(record, "uid", session->uid);
    fields_add(record, "command", cJSON_Duplicate(session->command, true));
    fields_add_text(record, "mechanism", probe ? probe->mechanism->name : "none");
    fields_add_flag(record, "observe", session->observe);
    commit(session, record);
}

const char *record_read_end_reason(const cJSON *message)
{
    const char *reason = fields_text(message, "reason") ?: "";

    return text_equal(reason, "evicted") ? "evicted" : text_equal(reason, "idle") ? "idle" : NULL;
}

void record_session_end(struct session *session, int64_t kept)
{
    cJSON *record = session->started ? begin(session, "session.end") : NULL;

    if (!record)
        return;
    fields_add_integer(record, "reaped", session->reaped);
    fields_add_integer(record, "killed", session->killed);
    fields_add_integer(record, "kept", kept);
    if (session->end_reason)
        fields_add_text(record, "reason", session->end_reason);
    commit(session, record);
}

static void add_client(cJSON *record, const struct client *client)
{
    fields_add_text(record, "party", client->id);
    fields_add_text(record, "grant", client->grant);
}

void record_client_end(const struct session *session, const struct client *client, const char *reason)
{
    cJSON *record = session->started && session->phase == SESSION_OPEN ? begin(session, "party.end") : NULL;

    if (!record)
        return;
    add_client(record, client);
    if (reason)
        fields_add_text(record, "reason", reason);
    commit(session, record);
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

static void record_decision(struct session *session, int64_t number, const char *request_id, const char *tool,
                            const char *decision, const char *rule)
{
    char id[CALL_ID_SIZE];

    record_session_start(session);

    cJSON *record = begin(session, "call.start");

    if (!record)
        return;
    call_format_id(session, number, id);
    fields_add_text(record, "call", id);
    fields_add(record, "request_id", request_id_item(request_id));
    fields_add_text(record, "tool", tool);
    fields_add_text(record, "decision", decision);
    fields_add_text(record, "rule", rule);
    if (session->speaker)
        add_client(record, session->speaker);
    commit(session, record);
}

void record_call_start(struct session *session, int64_t number, const char *request_id, const char *tool,
                       const char *rule)
{
    char id[CALL_ID_SIZE];

    if (rule) {
        call_format_id(session, number, id);
        recent_stops_add(session, id, tool,
                         session->observe && !audit_rule_always_holds(rule) ? "observe" : "deny", rule);
    }
    record_decision(session, number, request_id, tool, rule ? "deny" : "allow", rule);
}

void record_call_hold(struct session *session, int64_t number, const char *request_id, const char *tool,
                      const char *rule)
{
    record_decision(session, number, request_id, tool, "hold", rule);
}

void record_approval(const struct session *session, int64_t number, const char *outcome,
                     const struct credentials *decider, const char *reason)
{
    cJSON *record = begin(session, "approval");
    char id[CALL_ID_SIZE];

    if (!record)
        return;
    call_format_id(session, number, id);
    fields_add_text(record, "call", id);
    fields_add_text(record, "outcome", outcome);
    fields_add(record, "uid", decider ? cJSON_CreateNumber(decider->uid) : cJSON_CreateNull());
    fields_add_text(record, "reason", reason);
    commit(session, record);
}

static int64_t peak_of(const struct call *call, enum meter meter)
{
    return MAX(call->budget ? call->budget->peak[meter] : 0, call->turn.peak[meter]);
}

void record_call_end(const struct call *call)
{
    static const struct budget unused;
    const struct budget *budget = call->budget ? call->budget : &unused;
    cJSON *record = begin(call->session, "call.end");

    if (!record)
        return;
    fields_add_text(record, "call", call->id);
    fields_add_text(record, "outcome", call->stopped ? "stopped" : call->outcome);
    fields_add_integer(record, "duration_ms", clock_monotonic() - call->started);
    /* A daemon that adopts an answered call does not know when its reply came. */
    if (call->answered)
        fields_add_integer(record, "reply_ms", call->answered - call->started);
    fields_add_integer(record, "peak_processes", peak_of(call, METER_PROCESSES));
    fields_add_integer(record, "peak_threads", peak_of(call, METER_THREADS));
    fields_add_integer(record, "peak_memory_bytes", peak_of(call, METER_MEMORY) * getpagesize());
    fields_add_integer(record, "cpu_ms", (budget_use(budget, METER_CPU) + call->turn.cpu_used) / 1000);
    commit(call->session, record);
}

static void add_candidates(cJSON *record, const struct job *job)
{
    cJSON *candidates = cJSON_CreateArray();

    for (size_t i = 0; job->evidence == EVIDENCE_SHARED && i < job->candidate_count; i++)
        cJSON_AddItemToArray(candidates, cJSON_CreateString(job->candidates[i]->id));
    fields_add(record, "candidates", candidates);
}

static void add_job_id(cJSON *record, const struct job *job)
{
    char id[CALL_ID_SIZE];

    if (job && job_format_id(job, id))
        fields_add_text(record, "job", id);
}

static cJSON *begin_process(const struct job *job, const struct probe_event *event, const char *name)
{
    cJSON *record = begin(job->session, name);

    if (!record)
        return NULL;
    fields_add_integer(record, "pid", event->pid);
    fields_add_integer(record, "ppid", event->ppid);
    fields_add_text(record, "call", job_reported_call(job));
    fields_add_text(record, "evidence", job_reported_evidence(job));
    add_candidates(record, job);
    add_job_id(record, job);
    return record;
}

void record_exec(const struct job *job, const struct probe_event *event, const char *argv, size_t length)
{
    cJSON *record = begin_process(job, event, "process.exec");

    if (!record)
        return;
    fields_add(record, "argv", mask_argv_array(argv, length));
    if (event->truncated)
        fields_add_flag(record, "truncated", true);
    commit(job->session, record);
}

void record_found(const struct job *job, const struct process *process, const struct buffer *argv)
{
    struct probe_event event = {.pid = process->pid, .ppid = process->ppid};
    cJSON *record = begin_process(job, &event, "process.found");

    if (!record)
        return;
    fields_add(record, "argv", mask_argv_array(buffer_text(argv), argv->length));
    fields_add_integer(record, "memory_bytes", process->charged * getpagesize());
    commit(job->session, record);
}

void record_job_kill(const struct job *job, uid_t uid)
{
    cJSON *record = begin(job->session, "kill");

    recent_stops_add(job->session, NULL, NULL, "kill", "an operator stopped a job");
    if (!record)
        return;
    fields_add_text(record, "call", NULL);
    add_job_id(record, job);
    fields_add_integer(record, "uid", uid);
    commit_at_once(job->session, record);
}

void record_exit(const struct job *job, const struct probe_event *event)
{
    cJSON *record = begin_process(job, event, "process.exit");
    int status = (int)event->status;

    if (!record)
        return;
    fields_add_integer(record, "status", WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    if (WIFSIGNALED(status))
        fields_add_integer(record, "signal", WTERMSIG(status));
    commit(job->session, record);
}

void record_limit(const struct session *session, const struct call *call, const struct job *job,
                  const struct breach *breach, const char *action)
{
    cJSON *record = begin(session, "limit");

    recent_stops_add_breach(session, call, breach, action);
    if (!record)
        return;
    fields_add_text(record, "call", call ? call->id : NULL);
    fields_add_text(record, "limit", resource_name(breach->resource));
    if (breach->max == RESOURCE_UNLIMITED)
        fields_add_text(record, "max", NULL);
    else if (resource_is_duration(breach->resource))
        fields_add(record, "max", cJSON_CreateNumber((double)breach->max / 1000));
    else
        fields_add_integer(record, "max", (int64_t)breach->max);
    fields_add_text(record, "action", action);
    fields_add_text(record, "level", breach_level_name(breach->level));
    add_job_id(record, job);
    if (job && job->evidence == EVIDENCE_SHARED)
        add_candidates(record, job);
    commit_at_once(session, record);
}

void record_kill(struct session *session, const struct call *call, uid_t uid)
{
    recent_stops_add(session, call ? call->id : NULL, call ? call->tool : NULL, "kill",
                     "an operator stopped it");
    record_session_start(session);

    cJSON *record = begin(session, "kill");

    if (!record)
        return;
    fields_add_text(record, "call", call ? call->id : NULL);
    fields_add_integer(record, "uid", uid);
    commit_at_once(session, record);
}

void record_container(const struct job *job, const char *event, const char *id, const char *reason)
{
    cJSON *record = begin(job->session, event);

    if (!record)
        return;
    fields_add_text(record, "call", job->call ? job->call->id : NULL);
    fields_add_text(record, "kind", "container");
    fields_add_text(record, "id", id);
    fields_add_text(record, "reason", reason);
    commit(job->session, record);
}

void record_lost(struct daemon *daemon, uint64_t count)
{
    const struct session *only = daemon->is_private ? TAILQ_FIRST(&daemon->sessions) : NULL;

    if (!daemon->audit)
        return;

    cJSON *record = audit_record("lost", only ? only->id : NULL);

    fields_add_integer(record, "count", (int64_t)count);
    audit_write(daemon->audit, record);
}
