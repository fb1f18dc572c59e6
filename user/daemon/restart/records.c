#include "daemon/restart/records.h"

#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/conn/describe.h"
#include "daemon/conn/saved_resources.h"
#include "daemon/core/adoption.h"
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

/* A record has room only for the newest of the notes that wait. */
static void save_notes(cJSON *record, const struct notes *notes)
{
    if (!notes->count)
        return;
    add_cut(record, "note", notes->texts[notes->count - 1], LONGEST_NOTE);
    fields_add_flag(record, "more_notes", notes->count > 1);
}

static struct notes load_notes(const cJSON *record)
{
    const char *note = fields_text(record, "note");
    struct notes notes = {0};

    if (note && fields_flag(record, "more_notes"))
        notes_add(&notes, NOTES_LEFT_OUT);
    if (note)
        notes_add(&notes, note);
    return notes;
}

static void save_wait(cJSON *record, const struct call_wait *wait)
{
    if (!wait->cause && !wait->held_ms)
        return;
    fields_add_integer(record, "held_ms", wait->held_ms);
    fields_add_integer(record, "paused_ms", wait->paused_ms);
    fields_add_integer(record, "paused_since", wait->paused_since);
    add_cut(record, "waits_for", wait->cause, LONGEST_TEXT);
}

/* A pause ends when its daemon does. Nobody knows when that was, so it counts as lasting until now. */
static struct call_wait load_wait(const cJSON *record)
{
    int64_t since = fields_integer(record, "paused_since", 0);
    const char *cause = fields_text(record, "waits_for");

    return (struct call_wait){
        .held_ms = fields_integer(record, "held_ms", 0),
        .paused_ms = fields_integer(record, "paused_ms", 0) + (since ? clock_monotonic() - since : 0),
        .cause = cause ? memory_copy(cause) : NULL,
    };
}

static cJSON *record_new(const struct session *session, int64_t call, const struct budget *budget)
{
    cJSON *record = cJSON_CreateObject();

    fields_add_text(record, "session", session->id);
    fields_add_integer(record, "n", call);
    fields_add_integer(record, "budget", budget_index(session->daemon->probe, budget));
    fields_add_integer(record, "serial", budget ? budget->serial : 0);
    return record;
}

static struct budget *budget_of_record(const struct probe *probe, const cJSON *record, enum budget_kind kind)
{
    struct budget *budget = budget_at(probe, (uint32_t)fields_integer(record, "budget", 0));

    return budget && budget->kind == kind && budget->serial == fields_integer(record, "serial", 0) ? budget
                                                                                                   : NULL;
}

int records_save_session(const struct session *session)
{
    if (!session->daemon->pinned)
        return 0;

    cJSON *record = record_new(session, 0, session->budget);

    fields_add_integer(record, "pool", budget_index(session->daemon->probe, session->pool));
    fields_add_integer(record, "uid", session->uid);
    describe_pod(record, session);
    if (session->pod)
        fields_add_text(record, "pod_uid", session->pod->uid);
    fields_add_integer(record, "pid", session->gate.pid);
    fields_add_integer(record, "start_time", (int64_t)session->gate.start_time);
    fields_add_integer(record, "began", session->began);
    fields_add_integer(record, "output", session->output);
    add_cut(record, "name", session->name, LONGEST_TEXT);
    add_cut(record, "grant", session->own_client.grant, LONGEST_TEXT);
    fields_add(record, "resources", resources_to_json(&session->wanted));
    fields_add(record, "stated", resources_to_json(&session->stated));
    fields_add_flag(record, "observe", session->observe);
    TELL_FEATURES(session->daemon, save_session, session, record);
    save_notes(record, &session->own_client.notes);
    fields_add_flag(record, "started", session->started);
    fields_add_flag(record, "ending", session->phase != SESSION_OPEN);
    fields_add_flag(record, "closed", session->phase == SESSION_CLOSED);
    return restart_record_write(session->daemon->probe->restart_records_fd, session->id, 0, record);
}

void records_forget_session(const struct session *session)
{
    if (session->daemon->pinned)
        restart_record_erase(session->daemon->probe->restart_records_fd, session->id, 0);
}

static void set_number(cJSON *record, const char *name, uint32_t value)
{
    cJSON_DeleteItemFromObjectCaseSensitive(record, name);
    fields_add_integer(record, name, value);
}

void records_import(struct probe *probe, const cJSON *old)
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

int records_save_call(struct call *call)
{
    struct session *session = call->session;

    if (!session->daemon->pinned)
        return 0;
    if (call->facts.outcome && !call->jobs && !call->candidacies && session_knows_all_jobs(session)) {
        records_forget_call(call);
        return 0;
    }

    /* That is half of the records that the probe has room for. */
    if (!call->saved && session->user->saved_calls >= session->daemon->probe->slots)
        return -ENOSPC;

    cJSON *record = record_new(session, call->number, call->budget);

    add_cut(record, "tool", call->facts.tool, LONGEST_TEXT);
    add_cut(record, "stopped", call->facts.stopped, LONGEST_STOP);
    if (!call->facts.outcome)
        save_notes(record, &call->notes);
    fields_add_integer(record, "party", call->client);
    fields_add_text(record, "outcome", call->facts.outcome);
    fields_add(record, "resources", resources_to_json(&call->facts.limits.resources));
    fields_add_integer(record, "observed", call->facts.limits.observed);
    fields_add_flag(record, "kills_containers", call->facts.limits.kills_containers);
    fields_add_integer(record, "first_epoch", call->facts.first_epoch);
    fields_add_integer(record, "last_epoch", call->facts.last_epoch);
    fields_add_integer(record, "started", call->facts.started);
    fields_add_flag(record, "ended", call->facts.ended);
    fields_add_flag(record, "logged", call->logged);
    if (call->reported)
        fields_add_integer(record, "reported", call->reported);
    if (call->facts.is_command)
        fields_add_flag(record, "command", true);
    save_wait(record, &call->wait);
    session->user->saved_calls += !call->saved;
    call->saved = true;
    return restart_record_write(session->daemon->probe->restart_records_fd, session->id, call->number,
                                record);
}

void records_forget_call(struct call *call)
{
    if (call->saved)
        restart_record_erase(call->session->daemon->probe->restart_records_fd, call->session->id,
                             call->number);
    call->session->user->saved_calls -= call->saved;
    call->saved = false;
}

/* Returns false if its budgets are gone. */
static bool load_session(struct daemon *daemon, const cJSON *record)
{
    struct host_capacity unknown = {RESOURCE_UNLIMITED, RESOURCE_UNLIMITED};
    struct saved_session saved = {
        .id = fields_text(record, "session"),
        .name = fields_text(record, "name"),
        .grant = fields_text(record, "grant"),
        .uid = (uid_t)fields_integer(record, "uid", 0),
        .gate_pid = (pid_t)fields_integer(record, "pid", 0),
        .gate_start_time = (uint64_t)fields_integer(record, "start_time", 0),
        .budget = budget_of_record(daemon->probe, record, BUDGET_SESSION),
        .pool = budget_at(daemon->probe, (uint32_t)fields_integer(record, "pool", 0)),
        .began = fields_integer(record, "began", 0),
        .output = (uint32_t)fields_integer(record, "output", 0),
        .wanted = resources_default_session(&unknown),
        .observe = fields_flag(record, "observe"),
        .started = fields_flag(record, "started"),
        .ending = fields_flag(record, "ending"),
        .closed = fields_flag(record, "closed"),
    };
    struct pod_name pod;

    if (!saved.budget || !saved.pool || saved.pool->kind != BUDGET_SHARED)
        return false;
    if (pod_name_set(&pod, fields_text(record, "pod_uid"), fields_text(record, "namespace"),
                     fields_text(record, "pod"))) {
        pod_name_set_container(&pod, fields_text(record, "pod_container"));
        saved.pod = &pod;
    }
    saved_resources_read(record, "resources", &saved.wanted);
    saved_resources_read(record, "stated", &saved.stated);
    saved.notes = load_notes(record);

    struct session *session = adopt_session(daemon, &saved);

    TELL_FEATURES(daemon, load_session, session, record);
    return true;
}

static void load_call(struct session *session, const cJSON *record)
{
    struct saved_call saved = {
        .number = fields_integer(record, "n", 0),
        .client = fields_integer(record, "party", 0),
        .tool = fields_text(record, "tool"),
        .budget = budget_of_record(session->daemon->probe, record, BUDGET_CALL),
        .outcome = fields_text(record, "outcome"),
        .stopped = fields_text(record, "stopped"),
        .limits.resources = resources_default_call(),
        .limits.observed = (uint32_t)fields_integer(record, "observed", 0),
        .limits.kills_containers = fields_flag(record, "kills_containers"),
        .notes = load_notes(record),
        .first_epoch = (uint32_t)fields_integer(record, "first_epoch", 0),
        .last_epoch = (uint32_t)fields_integer(record, "last_epoch", 0),
        .started = fields_integer(record, "started", 0),
        .ended = fields_flag(record, "ended"),
        .logged = fields_flag(record, "logged"),
        .reported = (uint32_t)fields_integer(record, "reported", 0),
        .is_command = fields_flag(record, "command"),
        .wait = load_wait(record),
    };

    saved_resources_read(record, "resources", &saved.limits.resources);
    adopt_call(session, &saved);
}

void records_load(struct daemon *daemon)
{
    int fd = daemon->probe->restart_records_fd;
    CLEANUP(cJSON_Deletep) cJSON *records = restart_record_read_all(fd);
    const cJSON *record;

    /* A session's own record has the call number 0. */
    cJSON_ArrayForEach(record, records) {
        if (!fields_integer(record, "n", 0) && !load_session(daemon, record))
            restart_record_erase(fd, fields_text(record, "session"), 0);
    }
    cJSON_ArrayForEach(record, records) {
        int64_t number = fields_integer(record, "n", 0);
        struct session *session = daemon_find_session(daemon, fields_text(record, "session"));

        if (number && session)
            load_call(session, record);
        else if (number)
            restart_record_erase(fd, fields_text(record, "session"), number);
    }
}
