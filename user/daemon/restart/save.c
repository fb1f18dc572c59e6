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

static void add_cut(cJSON *memo, const char *name, const char *text, size_t most)
{
    CLEANUP(freep) char *cut = text ? memory_copy_n(text, strnlen(text, most)) : NULL;

    fields_add_text(memo, name, cut);
}

/* A memo has room only for the newest of the notes that wait. */
static void save_notes(cJSON *memo, const cJSON *notes)
{
    int count = cJSON_GetArraySize(notes);

    if (!count)
        return;
    add_cut(memo, "note", cJSON_GetArrayItem(notes, count - 1)->valuestring, LONGEST_NOTE);
    fields_add_flag(memo, "more_notes", count > 1);
}

static cJSON *load_notes(const cJSON *memo)
{
    const char *note = fields_text(memo, "note");
    cJSON *notes = note ? cJSON_CreateArray() : NULL;

    if (note && fields_flag(memo, "more_notes"))
        notes_add(notes, NOTES_LEFT_OUT);
    if (note)
        notes_add(notes, note);
    return notes;
}

static cJSON *memo_new(const struct session *session, int64_t call, const struct budget *budget)
{
    cJSON *memo = cJSON_CreateObject();

    fields_add_text(memo, "session", session->id);
    fields_add_integer(memo, "n", call);
    fields_add_integer(memo, "budget", budget_index(session->daemon->probe, budget));
    fields_add_integer(memo, "serial", budget ? budget->serial : 0);
    return memo;
}

static struct budget *memo_budget(const struct probe *probe, const cJSON *memo, enum budget_kind kind)
{
    struct budget *budget = budget_at(probe, (uint32_t)fields_integer(memo, "budget", 0));

    return budget && budget->kind == kind && budget->serial == fields_integer(memo, "serial", 0) ? budget
                                                                                                 : NULL;
}

/* A resource that the older daemon did not know keeps the value that it has. */
static void load_resources(const cJSON *memo, const char *name, struct resources *resources)
{
    struct resources stored = {0};
    struct error ignored;

    if (resources_from_json(fields_get(memo, name), &stored, &ignored) == 0)
        resources_overlay(resources, &stored);
}

int restart_save_session(const struct session *session)
{
    if (!session->daemon->pinned)
        return 0;

    cJSON *memo = memo_new(session, 0, session->budget);

    fields_add_integer(memo, "pool", budget_index(session->daemon->probe, session->pool));
    fields_add_integer(memo, "uid", session->uid);
    fields_add_integer(memo, "pid", session->gate.pid);
    fields_add_integer(memo, "start_time", (int64_t)session->gate.start_time);
    fields_add_integer(memo, "began", session->began);
    fields_add_integer(memo, "output", session->output);
    add_cut(memo, "name", session->name, LONGEST_TEXT);
    add_cut(memo, "grant", session->grant, LONGEST_TEXT);
    fields_add(memo, "resources", resources_to_json(&session->wanted));
    fields_add(memo, "stated", resources_to_json(&session->stated));
    fields_add_flag(memo, "observe", session->observe);
    if (session->attachment) {
        fields_add(memo, "seized", resources_to_json(&session->attachment->resources));
        fields_add_flag(memo, "kill_calls", session->attachment->kills_calls);
        fields_add_flag(memo, "watches", session->attachment->watches);
    }
    if (session->agent)
        fields_add(memo, "agent", resources_to_json(&session->agent->loosest));
    save_notes(memo, session->notes);
    fields_add_flag(memo, "started", session->started);
    fields_add_flag(memo, "ending", session->phase != SESSION_OPEN);
    fields_add_flag(memo, "closed", session->phase == SESSION_CLOSED);
    return memo_write(session->daemon->probe->memos_fd, session->id, 0, memo);
}

void restart_forget_session(const struct session *session)
{
    if (session->daemon->pinned)
        memo_erase(session->daemon->probe->memos_fd, session->id, 0);
}

static void set_number(cJSON *memo, const char *name, uint32_t value)
{
    cJSON_DeleteItemFromObjectCaseSensitive(memo, name);
    fields_add_integer(memo, name, value);
}

void restart_import(struct probe *probe, const cJSON *old)
{
    cJSON *memo = cJSON_Duplicate(old, true);
    int64_t call = fields_integer(old, "n", 0);
    struct budget *budget =
        call ? NULL : budget_new(probe, BUDGET_SESSION, budget_at(probe, BUDGET_HOST), &budget_no_limits);

    set_number(memo, "budget", budget_index(probe, budget));
    if (budget) {
        set_number(memo, "serial", budget->serial);
        set_number(memo, "pool",
                   budget_index(probe, budget_new(probe, BUDGET_POOL, budget, &budget_no_limits)));
    }
    (void)memo_write(probe->memos_fd, fields_text(old, "session"), call, memo);
}

struct session *restart_load_session(struct daemon *daemon, const cJSON *memo)
{
    struct budget *budget = memo_budget(daemon->probe, memo, BUDGET_SESSION);
    struct budget *pool = budget_at(daemon->probe, (uint32_t)fields_integer(memo, "pool", 0));
    struct host_capacity unknown = {RESOURCE_UNLIMITED, RESOURCE_UNLIMITED};

    if (!budget || !pool || pool->kind != BUDGET_POOL)
        return NULL;

    struct session *session =
        session_new(daemon, fields_text(memo, "session"), (uid_t)fields_integer(memo, "uid", 0));

    session_set_names(session, fields_text(memo, "name"), fields_text(memo, "grant"), NULL);
    credentials_from_pid(&session->gate, session->uid, (pid_t)fields_integer(memo, "pid", 0),
                    (uint64_t)fields_integer(memo, "start_time", 0));
    session->budget = budget;
    session->pool = pool;
    session->epoch = (uint32_t)word_value(budget->session.intake);
    session->began = fields_integer(memo, "began", 0);
    session->output = (uint32_t)fields_integer(memo, "output", 0);
    session->wanted = resources_default_session(&unknown);
    load_resources(memo, "resources", &session->wanted);
    load_resources(memo, "stated", &session->stated);
    session->observe = fields_flag(memo, "observe");
    session->notes = load_notes(memo);
    session->started = fields_flag(memo, "started");
    if (fields_get(memo, "seized")) {
        session->attachment = memory_new(1, sizeof(*session->attachment));
        session->attachment->kills_calls = fields_flag(memo, "kill_calls");
        session->attachment->watches = fields_flag(memo, "watches");
        load_resources(memo, "seized", &session->attachment->resources);
    }
    if (fields_get(memo, "agent")) {
        session->agent = memory_new(1, sizeof(*session->agent));
        load_resources(memo, "agent", &session->agent->loosest);
    }
    if (fields_flag(memo, "ending"))
        credentials_release(&session->gate);
    if (fields_flag(memo, "closed"))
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

    cJSON *memo = memo_new(session, call->number, call->budget);

    add_cut(memo, "tool", call->tool, LONGEST_TEXT);
    add_cut(memo, "stopped", call->stopped, LONGEST_STOP);
    save_notes(memo, call->outcome ? NULL : call->notes);
    fields_add_integer(memo, "party", call->client);
    fields_add_text(memo, "outcome", call->outcome);
    fields_add(memo, "resources", resources_to_json(&call->limits.resources));
    fields_add_integer(memo, "observed", call->limits.observed);
    fields_add_flag(memo, "kills_containers", call->limits.kills_containers);
    fields_add_integer(memo, "first_epoch", call->first_epoch);
    fields_add_integer(memo, "last_epoch", call->last_epoch);
    fields_add_integer(memo, "started", call->started);
    fields_add_flag(memo, "ended", call->ended);
    fields_add_flag(memo, "logged", call->logged);
    call->saved = true;
    return memo_write(session->daemon->probe->memos_fd, session->id, call->number, memo);
}

void restart_forget_call(struct call *call)
{
    if (call->saved)
        memo_erase(call->session->daemon->probe->memos_fd, call->session->id, call->number);
    call->saved = false;
}

struct call *restart_load_call(struct session *session, const cJSON *memo)
{
    struct call *call = call_new(session, fields_integer(memo, "n", 0), fields_text(memo, "tool"));
    const char *stopped = fields_text(memo, "stopped");
    const char *outcome = fields_text(memo, "outcome");

    call->saved = true;
    call->client = fields_integer(memo, "party", 0);
    call->budget = memo_budget(session->daemon->probe, memo, BUDGET_CALL);
    call->limits.resources = resources_default_call();
    load_resources(memo, "resources", &call->limits.resources);
    call->limits.observed = (uint32_t)fields_integer(memo, "observed", 0);
    call->limits.kills_containers = fields_flag(memo, "kills_containers");
    call->first_epoch = (uint32_t)fields_integer(memo, "first_epoch", 0);
    call->last_epoch = (uint32_t)fields_integer(memo, "last_epoch", 0);
    call->started = fields_integer(memo, "started", 0);
    call->stopped = stopped ? memory_copy(stopped) : NULL;
    call->notes = load_notes(memo);
    call->outcome = outcome ? call_outcome(outcome) : NULL;
    call->ended = fields_flag(memo, "ended");
    call->logged = fields_flag(memo, "logged");
    return call;
}
