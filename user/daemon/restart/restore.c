#include "daemon/restart/restore.h"

#include "base/text.h"
#include "daemon/conn/connection.h"
#include "daemon/core/job.h"
#include "daemon/core/new_job_target.h"
#include "daemon/core/probe_events.h"
#include "daemon/core/session_end.h"
#include "daemon/restart/drain.h"
#include "daemon/restart/save.h"
#include "probe/restart_record.h"
#include "protocol/fields.h"

static struct session *find_session(const struct daemon *daemon, const char *id)
{
    struct session *session;

    TAILQ_FOREACH(session, &daemon->sessions, link) {
        if (id && text_equal(session->id, id))
            break;
    }
    return session;
}

static void raise_epoch(struct session *session, uint32_t epoch)
{
    if ((int32_t)(epoch - session->epoch) > 0)
        session->epoch = epoch;
}

static void adopt_call(struct session *session, const cJSON *record)
{
    struct call *call = restart_load_call(session, record);
    struct error error;

    raise_epoch(session, call->outcome ? call->last_epoch : call->first_epoch);
    if (session_require(session, &call->limits, &error) < 0)
        log_notice("%s", error.text);
    call_enlist(call);
}

static void load_records(struct daemon *daemon)
{
    CLEANUP(cJSON_Deletep) cJSON *records = restart_record_read_all(daemon->probe->restart_records_fd);
    const cJSON *record;

    cJSON_ArrayForEach(record, records) {
        if (!fields_integer(record, "n", 0) && !restart_load_session(daemon, record))
            restart_record_erase(daemon->probe->restart_records_fd, fields_text(record, "session"), 0);
    }
    cJSON_ArrayForEach(record, records) {
        int64_t number = fields_integer(record, "n", 0);
        struct session *session = find_session(daemon, fields_text(record, "session"));

        if (number && session)
            adopt_call(session, record);
        else if (number)
            restart_record_erase(daemon->probe->restart_records_fd, fields_text(record, "session"), number);
    }
}

static void mark_owned(const struct session *session, bool *owned)
{
    const struct call_list *lists[] = {&session->in_flight, &session->kept_for_jobs};
    const struct probe *probe = session->daemon->probe;
    const struct call *call;

    owned[budget_index(probe, session->budget)] = true;
    owned[budget_index(probe, session->pool)] = true;
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        TAILQ_FOREACH(call, lists[i], link)
            owned[budget_index(probe, call->budget)] = true;
    }
}

/* The earlier daemon may have died between creating a budget and writing it down. */
static void free_strays(struct daemon *daemon)
{
    struct probe *probe = daemon->probe;
    CLEANUP(freep) bool *owned = memory_new(probe->slots, sizeof(bool));
    const struct session *session;

    TAILQ_FOREACH(session, &daemon->sessions, link)
        mark_owned(session, owned);
    for (uint32_t index = BUDGET_HOST + 1; index < budget_slots_used(probe); index++) {
        struct budget *budget = budget_at(probe, index);

        /* That one goes with its last job. */
        if (budget->kind == BUDGET_CONTAINER)
            continue;
        if (budget->kind == BUDGET_JOB ? !owned[budget->job.session]
                                       : budget->kind != BUDGET_FREE && !owned[index]) {
            if (!budget_running(budget))
                budget_free(probe, budget);
        }
    }
}

static void find_outer(struct session *session)
{
    struct daemon *daemon = session->daemon;
    struct budget *parent = budget_parent(daemon->probe, session->budget);

    session->outer = parent ? job_get(daemon, budget_index(daemon->probe, parent), parent->serial) : NULL;
    if (session->outer)
        session->outer->inner_sessions++;
}

DEFINE_CALLBACK(on_gate_exit, session_end_lose_gate)

/* Until the gate is back, only its exit can tell that the session is over. */
static void await_gate(struct session *session)
{
    if (session->gate.pidfd < 0) {
        session_end_lose_gate(session);
        session_touch(session);
        return;
    }
    session->gate_exit =
        event_new(session->daemon->base, session->gate.pidfd, EV_READ, on_gate_exit, session);
    event_add(session->gate_exit, NULL);
}

static bool is_live(const char *id, void *daemon)
{
    CLEANUP(freep) char *session = memory_copy_n(id, strcspn(id, ".")); /* it may be a client's */

    return find_session(daemon, session);
}

size_t restore_run(struct daemon *daemon, const char *pin_path)
{
    struct session *session;
    size_t count = 0;

    if (pin_path)
        drain_open(daemon, pin_path);
    load_records(daemon);
    state_prune_sessions(daemon->state, is_live, daemon);
    TAILQ_FOREACH(session, &daemon->sessions, link) {
        session_apply_limits(session);
        count++;
    }
    TAILQ_FOREACH(session, &daemon->sessions, link)
        find_outer(session);
    probe_events_sweep(daemon);
    free_strays(daemon);
    drain_start(daemon);
    TAILQ_FOREACH(session, &daemon->sessions, link) {
        session_cgroup_adopt(session);
        await_gate(session);
    }
    return count;
}

struct session *restore_claim(struct daemon *daemon, const char *id, const struct credentials *gate)
{
    struct session *session = find_session(daemon, id);

    if (!session || !session->gate_exit || session->phase != SESSION_OPEN ||
        !credentials_is(gate, &session->gate))
        return NULL;
    event_free(TAKE(session->gate_exit));
    credentials_release(&session->gate);
    return session;
}

static bool lists_call(const cJSON *numbers, const struct call *call)
{
    const cJSON *number;

    cJSON_ArrayForEach(number, numbers) {
        if (cJSON_GetNumberValue(number) == (double)call->number)
            return true;
    }
    return false;
}

void restore_reconcile(struct session *session, const cJSON *numbers)
{
    struct call *call;

    TAILQ_FOREACH(call, &session->in_flight, link) {
        if (!lists_call(numbers, call))
            call_expect_no_answer(call);
        else if (call->stopped)
            connection_send_stopped(session->connection, call);
    }
}
