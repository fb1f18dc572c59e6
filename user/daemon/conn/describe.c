#include "daemon/conn/describe.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "daemon/conn/connection.h"
#include "daemon/core/disk_usage.h"
#include "protocol/fields.h"

/* One user's long texts must not push a message of root's listing over the channel's limit. */
enum {
    LONGEST_TOOL = 1024,
    LONGEST_COMMAND = 8192,
};

static const struct {
    const char *name;
    enum resource resource;
    enum meter meter; /* METER_COUNT: no meter of a budget has its usage */
} amounts[] = {
    {"processes", RESOURCE_PROCESSES, METER_PROCESSES},      {"threads", RESOURCE_THREADS, METER_THREADS},
    {"memory_bytes", RESOURCE_MEMORY, METER_MEMORY},         {"cpu_ms", RESOURCE_CPU_TIME, METER_CPU},
    {"spawn_rate", RESOURCE_SPAWN_RATE, METER_COUNT},        {"timeout_ms", RESOURCE_TIMEOUT, METER_COUNT},
    {"disk_write_bytes", RESOURCE_DISK_WRITES, METER_COUNT},
};

static int64_t in_units(enum meter meter, int64_t use)
{
    if (use < 0)
        return 0;
    if (meter == METER_MEMORY)
        return use * getpagesize();
    return meter == METER_CPU ? use / 1000 : use;
}

void describe_written(cJSON *object, const char *name, int64_t bytes)
{
    if (bytes < 0)
        fields_add_text(object, name, NULL);
    else
        fields_add_integer(object, name, bytes);
}

static void add_amounts(cJSON *message, const struct session *session, const struct budget *budget,
                        const struct limits *limits, int64_t written)
{
    bool probed = session->budget;
    cJSON *usage = probed ? cJSON_CreateObject() : cJSON_CreateNull();
    cJSON *described = probed ? cJSON_CreateObject() : cJSON_CreateNull();

    for (size_t i = 0; probed && i < ARRAY_SIZE(amounts); i++) {
        uint64_t max = limits_value(limits, amounts[i].resource);
        enum meter meter = amounts[i].meter;

        if (meter != METER_COUNT)
            fields_add_integer(usage, amounts[i].name,
                               budget ? in_units(meter, budget_use(budget, meter)) : 0);
        if (max == RESOURCE_UNLIMITED)
            fields_add_text(described, amounts[i].name, NULL);
        else
            fields_add_integer(described, amounts[i].name, (int64_t)max);
    }
    if (probed)
        describe_written(usage, "disk_write_bytes", written);
    fields_add(message, "usage", usage);
    fields_add(message, "limits", described);
}

cJSON *describe_command(const struct session *session, size_t most)
{
    const struct buffer *command = &session->command;
    cJSON *words = cJSON_CreateArray();

    for (size_t at = 0, end; at < command->length; at = end) {
        end = at + strlen(command->data + at) + 1;
        if (end > most)
            break;
        cJSON_AddItemToArray(words, cJSON_CreateString(command->data + at));
    }
    return words;
}

static const char *session_state(const struct session *session)
{
    if (session->phase == SESSION_OPEN)
        return session_gate(session) || session->fenced_as ? "open" : "waiting";
    return session->phase == SESSION_CLOSED ? "ended" : "ending";
}

void describe_rule(cJSON *object, const struct session *session)
{
    static const char *const names[] = {
        [FENCED_AS_AGENT] = "agent", [FENCED_AS_SERVER] = "server", [FENCED_AS_USER] = "user"};

    if (session->fenced_as)
        fields_add_text(object, "fenced_as", names[session->fenced_as]);
}

void describe_pod(cJSON *object, const struct session *session)
{
    if (!session->pod)
        return;
    fields_add_text(object, "namespace", session->pod->namespace);
    fields_add_text(object, "pod", session->pod->name);
    fields_add_text(object, "pod_container", *session->pod->container ? session->pod->container : NULL);
}

cJSON *describe_session(const struct session *session)
{
    cJSON *message = fields_new("session");

    /* The package's prerm knows a session that has a gate by its name, which follows its id at once. */
    fields_add_text(message, "id", session->id);
    describe_rule(message, session);
    fields_add_text(message, "name", session->name);
    fields_add_text(message, "grant", session->own_client.grant);
    fields_add_integer(message, "uid", session->uid);
    describe_pod(message, session);
    fields_add(message, "command", describe_command(session, LONGEST_COMMAND));
    fields_add_text(message, "state", session_state(session));
    fields_add_flag(message, "observe", session->observe);
    add_amounts(message, session, session->budget, &session->limits, session_disk_writes(session));
    return message;
}

cJSON *describe_call(const struct call *call)
{
    CLEANUP(freep) char *tool = memory_copy_n(call->facts.tool, strnlen(call->facts.tool, LONGEST_TOOL));
    const char *state = call->facts.outcome ? "answered" : "running";
    cJSON *message = fields_new("call");

    fields_add_text(message, "id", call->id);
    fields_add_text(message, "tool", tool);
    fields_add_text(message, "state", call->facts.stopped ? "stopped" : state);
    fields_add_integer(message, "duration_ms", clock_monotonic() - call->facts.started);
    fields_add_integer(message, "waited_ms", call_waited_ms(call));
    if (call->wait.paused_since) {
        fields_add_text(message, "waiting", "paused");
        fields_add_text(message, "waits_for", call->wait.cause);
    }
    add_amounts(message, call->session, call->budget, &call->facts.limits, call_disk_writes(call));
    return message;
}

cJSON *describe_candidates(const struct job *job, size_t most)
{
    cJSON *ids = cJSON_CreateArray();

    for (size_t i = 0; job->evidence == EVIDENCE_SHARED && i < job->candidate_count && i < most; i++)
        cJSON_AddItemToArray(ids, cJSON_CreateString(job->candidates[i]->id));
    return ids;
}

void describe_job_id(cJSON *object, const struct job *job)
{
    char id[CALL_ID_SIZE];

    if (job && job_format_id(job, id))
        fields_add_text(object, "job", id);
}

void describe_attribution(cJSON *object, const struct job *job, size_t most_candidates)
{
    fields_add_text(object, "call", job_reported_call(job));
    fields_add_text(object, "evidence", job_reported_evidence(job));
    fields_add(object, "candidates", describe_candidates(job, most_candidates));
    describe_job_id(object, job);
}
