#include "daemon/report/session_list.h"

#include <string.h>

#include "base/clock.h"
#include "daemon/containers/container.h"
#include "protocol/fields.h"

/* One user's long texts must not push a message of root's listing over the channel's limit. */
enum {
    LONGEST_TOOL = 1024,
    LONGEST_COMMAND = 8192,
    MAX_CANDIDATES = 32,
};

static const struct {
    const char *name;
    enum resource resource;
    enum meter meter; /* METER_COUNT: a limit with no usage to show */
} amounts[] = {
    {"processes", RESOURCE_PROCESSES, METER_PROCESSES}, {"threads", RESOURCE_THREADS, METER_THREADS},
    {"memory_bytes", RESOURCE_MEMORY, METER_MEMORY},    {"cpu_ms", RESOURCE_CPU_TIME, METER_CPU},
    {"spawn_rate", RESOURCE_SPAWN_RATE, METER_COUNT},   {"timeout_ms", RESOURCE_TIMEOUT, METER_COUNT},
};

static int64_t in_units(enum meter meter, int64_t use)
{
    if (use < 0)
        return 0;
    if (meter == METER_MEMORY)
        return use * getpagesize();
    return meter == METER_CPU ? use / 1000 : use;
}

static void add_amounts(cJSON *message, const struct session *session, const struct budget *budget,
                        const struct limits *limits)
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
    fields_add(message, "usage", usage);
    fields_add(message, "limits", described);
}

static cJSON *command_start(const cJSON *command)
{
    cJSON *start = cJSON_CreateArray();
    size_t length = 0;
    const cJSON *word;

    cJSON_ArrayForEach(word, command) {
        length += strlen(word->valuestring) + 1;
        if (length > LONGEST_COMMAND)
            break;
        cJSON_AddItemToArray(start, cJSON_CreateString(word->valuestring));
    }
    return start;
}

static const char *session_state(const struct session *session)
{
    if (session->phase == SESSION_OPEN)
        return session->connection ? "open" : "waiting";
    return session->phase == SESSION_CLOSED ? "ended" : "ending";
}

cJSON *session_list_describe_session(const struct session *session)
{
    cJSON *message = fields_new("session");

    fields_add_text(message, "id", session->id);
    fields_add_text(message, "name", session->name);
    fields_add_text(message, "grant", session->grant);
    fields_add_integer(message, "uid", session->uid);
    fields_add(message, "command", command_start(session->command));
    fields_add_text(message, "state", session_state(session));
    fields_add_flag(message, "observe", session->observe);
    add_amounts(message, session, session->budget, &session->limits);
    return message;
}

static cJSON *describe_call(const struct call *call)
{
    CLEANUP(freep) char *tool = memory_copy_n(call->tool, strnlen(call->tool, LONGEST_TOOL));
    const char *state = call->outcome ? "answered" : "running";
    cJSON *message = fields_new("call");

    fields_add_text(message, "id", call->id);
    fields_add_text(message, "tool", tool);
    fields_add_text(message, "state", call->stopped ? "stopped" : state);
    fields_add_integer(message, "duration_ms", clock_monotonic() - call->started);
    add_amounts(message, call->session, call->budget, &call->limits);
    return message;
}

static cJSON *describe_process(const struct process *process, const struct job *job)
{
    size_t count = job->evidence == EVIDENCE_SHARED ? job->candidate_count : 0;
    cJSON *candidates = cJSON_CreateArray();
    cJSON *message = fields_new("process");
    const struct container *container = container_around(job);
    char id[CALL_ID_SIZE];

    for (size_t i = 0; i < count && i < MAX_CANDIDATES; i++)
        cJSON_AddItemToArray(candidates, cJSON_CreateString(job->candidates[i]->id));
    fields_add_integer(message, "pid", process->pid);
    fields_add_integer(message, "ppid", process->ppid);
    fields_add_text(message, "call", job_reported_call(job));
    fields_add_text(message, "evidence", job_reported_evidence(job));
    fields_add(message, "candidates", candidates);
    if (job_format_id(job, id))
        fields_add_text(message, "job", id);
    fields_add_text(message, "container", container ? container->id : NULL);
    fields_add_integer(message, "memory_bytes", in_units(METER_MEMORY, process->charged));
    return message;
}

void session_list_send(struct channel *channel, const struct session *session,
                       const struct process_list *process_list)
{
    const struct call_list *lists[] = {&session->kept_for_jobs, &session->recent, &session->in_flight};
    const struct daemon *daemon = session->daemon;
    const struct call *call;

    channel_send(channel, session_list_describe_session(session));
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        TAILQ_FOREACH(call, lists[i], link) {
            if (call_is_live(call))
                channel_send(channel, describe_call(call));
        }
    }
    for (size_t i = 0; i < process_list->count; i++) {
        const struct process *process = &process_list->processes[i];
        const struct job *job = process->job < daemon->probe->slots ? daemon->jobs[process->job] : NULL;

        if (job && job->session == session && !process->gone && !process->surplus)
            channel_send(channel, describe_process(process, job));
    }
}
