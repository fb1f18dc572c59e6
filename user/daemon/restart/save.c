#include "daemon/restart/save.h"

#include <stdio.h>

#include "base/text.h"
#include "daemon/agent/agent.h"
#include "daemon/attach/attachment.h"
#include "daemon/core/notes.h"
#include "probe/restart_record.h"
#include "protocol/fields.h"

enum {
    LONGEST_TEXT = 96, /* of a name: the gate sends it whole when it resumes */
    LONGEST_STOP = 480,
    LONGEST_NOTE = 320,
};

static void add_cut(cJSON *record, const char *name, const char *text, size_t most)
{
    CLEANUP(freep) char *cut = text ? memory_copy_n(text, strnlen(text, most)) : NULL;

    fields_add_text(record, name, cut);
}

/* A restart record has room only for the newest of the notes that wait. */
static void save_notes(cJSON *record, const cJSON *notes)
{
    int count = cJSON_GetArraySize(notes);

    if (!count)
        return;
    add_cut(record, "note", cJSON_GetArrayItem(notes, count - 1)->valuestring, LONGEST_NOTE);
    fields_add_flag(record, "more_notes", count > 1);
}

static cJSON *load_notes(const cJSON *record)
{
    const char *note = fields_text(record, "note");
    cJSON *notes = note ? cJSON_CreateArray() : NULL;

    if (note && fields_flag(record, "more_notes"))
        notes_add(notes, NOTES_LEFT_OUT);
    if (note)
        notes_add(notes, note);
    return notes;
}

static cJSON *restart_record_new(const struct session *session, int64_t call, const struct budget *budget)
{
    cJSON *record = cJSON_CreateObject();

    fields_add_text(record, "session", session->id);
    fields_add_integer(record, "n", call);
    fields_add_integer(record, "budget", budget_index(session->daemon->probe, budget));
    fields_add_integer(record, "serial", budget ? budget->serial : 0);
    return record;
}

static struct budget *restart_record_budget(const struct probe *probe, const cJSON *record,
                                            enum budget_kind kind)
{
    struct budget *budget = budget_at(probe, (uint32_t)fields_integer(record, "budget", 0));

    return budget && budget->kind == kind && budget->serial == fields_integer(record, "serial", 0) ? budget
                                                                                                   : NULL;
}

/* A resource that the older daemon did not know keeps the value that it has. */
static void load_resources(const cJSON *record, const char *name, struct resources *resources)
{
    struct resources stored = {0};
    struct error ignored;

    if (resources_from_json(fields_get(record, name), &stored, &ignored) == 0)
        resources_overlay(resources, &stored);
}

int restart_save_session(const struct session *session)
{
    if (!session->daemon->pinned)
        return 0;

    cJSON *record = restart_record_new(session, 0, session->budget);

    fields_add_integer(record, "pool", budget_index(session->daemon->probe, session->pool));
    fields_add_integer(record, "uid", session->uid);
    fields_add_integer(record, "pid", session->gate.pid);
    fields_add_integer(record, "start_time", (int64_t)session->gate.start_time);
    fields_add_integer(record, "began", session->began);
    fields_add_integer(record, "output", session->output);
    add_cut(record, "name", session->name, LONGEST_TEXT);
    add_cut(record, "grant", session->grant, LONGEST_TEXT);
    fields_add(record, "resources", resources_to_json(&session->wanted));
    fields_add(record, "stated", resources_to_json(&session->stated));
    fields_add_flag(record, "observe", session->observe);
    if (session->attachment) {
        fields_add(record, "seized", resources_to_json(&session->attachment->resources));
        fields_add_flag(record, "kill_calls", session->attachment->kills_calls);
        fields_add_flag(record, "watches", session->attachment->watches);
    }
    if (session->agent)
        fields_add(record, "agent", resources_to_json(&session->agent->loosest));
    save_notes(record, session->notes);
    fields_add_flag(record, "started", session->started);
    fields_add_flag(record, "ending", session->phase != SESSION_OPEN);
    fields_add_flag(record, "closed", session->phase == SESSION_CLOSED);
    return restart_record_write(session->daemon->probe->restart_records_fd, session->id, 0, record);
}

void restart_forget_session(const struct session *session)
{
    if (session->daemon->pinned)
        restart_record_erase(session->daemon->probe->restart_records_fd, session->id, 0);
}

static void set_number(cJSON *record, const char *name, uint32_t value)
{
    cJSON_DeleteItemFromObjectCaseSensitive(record, name);
    fields_add_integer(record, name, value);
}

void restart_import(struct probe *probe, const cJSON *old)
{
    cJSON *record = cJSON_Duplicate(old, true);
    int64_t call = fields_integer(old, "n", 0);
    struct budget *budget =
        call ? NULL : budget_new(probe, BUDGET_SESSION, budget_at(probe, BUDGET_HOST), &budget_no_limits);

    set_number(record, "budget", budget_index(probe, budget));
    if (budget) {
        set_number(record, "serial", budget->serial);
        set_number(record, "pool",
                   budget_index(probe, budget_new(probe, BUDGET_SHARED, budget, &budget_no_limits)));
    }
    (void)restart_record_write(probe->restart_records_fd, fields_text(old, "session"), call, record);
}

struct session *restart_load_session(struct daemon *daemon, const cJSON *record)
{
    struct budget *budget = restart_record_budget(daemon->probe, record, BUDGET_SESSION);
    struct budget *pool = budget_at(daemon->probe, (uint32_t)fields_integer(record, "pool", 0));
    struct host_capacity unknown = {RESOURCE_UNLIMITED, RESOURCE_UNLIMITED};

    if (!budget || !pool || pool->kind != BUDGET_SHARED)
        return NULL;

    struct session *session =
        session_new(daemon, fields_text(record, "session"), (uid_t)fields_integer(record, "uid", 0));

    session_set_names(session, fields_text(record, "name"), fields_text(record, "grant"), NULL);
    credentials_from_pid(&session->gate, session->uid, (pid_t)fields_integer(record, "pid", 0),
                         (uint64_t)fields_integer(record, "start_time", 0));
    session->budget = budget;
    session->pool = pool;
    session->epoch = (uint32_t)word_value(budget->session.new_job_target);
    session->began = fields_integer(record, "began", 0);
    session->output = (uint32_t)fields_integer(record, "output", 0);
    session->wanted = resources_default_session(&unknown);
    load_resources(record, "resources", &session->wanted);
    load_resources(record, "stated", &session->stated);
    session->observe = fields_flag(record, "observe");
    session->notes = load_notes(record);
    session->started = fields_flag(record, "started");
    if (fields_get(record, "seized")) {
        session->attachment = memory_new(1, sizeof(*session->attachment));
        session->attachment->kills_calls = fields_flag(record, "kill_calls");
        session->attachment->watches = fields_flag(record, "watches");
        load_resources(record, "seized", &session->attachment->resources);
    }
    if (fields_get(record, "agent")) {
        session->agent = memory_new(1, sizeof(*session->agent));
        load_resources(record, "agent", &session->agent->loosest);
    }
    if (fields_flag(record, "ending"))
        credentials_release(&session->gate);
    if (fields_flag(record, "closed"))
        session->phase = SESSION_CLOSED;
    return session;
}

int restart_save_call(struct call *call)
{
    struct session *session = call->session;

    if (!session->daemon->pinned)
        return 0;
    if (call->outcome && !call->jobs && !call->candidacies && session_knows_all_jobs(session)) {
        restart_forget_call(call);
        return 0;
    }

    cJSON *record = restart_record_new(session, call->number, call->budget);

    add_cut(record, "tool", call->tool, LONGEST_TEXT);
    add_cut(record, "stopped", call->stopped, LONGEST_STOP);
    save_notes(record, call->outcome ? NULL : call->notes);
    fields_add_integer(record, "party", call->client);
    fields_add_text(record, "outcome", call->outcome);
    fields_add(record, "resources", resources_to_json(&call->limits.resources));
    fields_add_integer(record, "observed", call->limits.observed);
    fields_add_flag(record, "kills_containers", call->limits.kills_containers);
    fields_add_integer(record, "first_epoch", call->first_epoch);
    fields_add_integer(record, "last_epoch", call->last_epoch);
    fields_add_integer(record, "started", call->started);
    fields_add_flag(record, "ended", call->ended);
    fields_add_flag(record, "logged", call->logged);
    call->saved = true;
    return restart_record_write(session->daemon->probe->restart_records_fd, session->id, call->number,
                                record);
}

void restart_forget_call(struct call *call)
{
    if (call->saved)
        restart_record_erase(call->session->daemon->probe->restart_records_fd, call->session->id,
                             call->number);
    call->saved = false;
}

struct call *restart_load_call(struct session *session, const cJSON *record)
{
    struct call *call = call_new(session, fields_integer(record, "n", 0), fields_text(record, "tool"));
    const char *stopped = fields_text(record, "stopped");
    const char *outcome = fields_text(record, "outcome");

    call->saved = true;
    call->client = fields_integer(record, "party", 0);
    call->budget = restart_record_budget(session->daemon->probe, record, BUDGET_CALL);
    call->limits.resources = resources_default_call();
    load_resources(record, "resources", &call->limits.resources);
    call->limits.observed = (uint32_t)fields_integer(record, "observed", 0);
    call->limits.kills_containers = fields_flag(record, "kills_containers");
    call->first_epoch = (uint32_t)fields_integer(record, "first_epoch", 0);
    call->last_epoch = (uint32_t)fields_integer(record, "last_epoch", 0);
    call->started = fields_integer(record, "started", 0);
    call->stopped = stopped ? memory_copy(stopped) : NULL;
    call->notes = load_notes(record);
    call->outcome = outcome ? call_outcome(outcome) : NULL;
    call->ended = fields_flag(record, "ended");
    call->logged = fields_flag(record, "logged");
    return call;
}
