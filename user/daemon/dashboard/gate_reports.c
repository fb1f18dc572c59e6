#include "daemon/dashboard/gate_reports.h"

#include "base/text.h"
#include "daemon/core/call.h"

enum {
    LONGEST_SANDBOX_LIMITS = 1024,
};

void gate_report_apply_tool(struct recent_call *entry, const struct session *session,
                            const struct tool_entry *tool)
{
    if (!entry)
        return;
    free(entry->sandbox_limits);
    free(entry->ceiling_sandbox_limits);
    entry->risk = tool ? tool->risk : NULL;
    entry->sandbox_limits = text_copy_fitting(tool ? tool->sandbox_limits : NULL, LONGEST_SANDBOX_LIMITS);
    entry->ceiling_sandbox_limits = tool_ceiling_sandbox_limits(session, entry->tool);
    entry->session_observes = session->observe;
    if (!tool || entry->admitted || entry->over)
        return;

    struct limits own =
        call_limits(session, &(struct call_request){.tool = entry->tool, .resources = tool->resources});

    binding_limits_read(&entry->limits, session, entry->tool, &own);
}

static void add_waiting(struct dashboard_state *state, const struct session *session,
                        const struct waiting_call *call)
{
    gate_report_apply_tool(recent_calls_add_waiting(&state->recent, session, call), session,
                           tool_table_find(&state->tools, session, call->grant, call->tool));
}

void gate_report_catch_up(struct dashboard_state *state, struct recent_call *entry)
{
    const struct session *session = daemon_find_session(state->daemon, entry->session);

    if (session && entry->missed_start)
        gate_report_apply_tool(entry, session, tool_table_find(&state->tools, session, NULL, entry->tool));
}

void gate_report_held(const struct client *client, const struct hold_message *hold)
{
    struct dashboard_state *state = dashboard_of(client->session->daemon);
    char id[CALL_ID_SIZE];

    call_format_id(client->session, hold->call.number, id);
    if (state)
        add_waiting(state, client->session,
                    &(struct waiting_call){id, hold->call.tool, client->number ? client->grant : NULL,
                                           hold->call.rule ?: "", hold->waited_ms});
}

/* The end of a session is what ends the entries that its gate has left waiting, so none may be added later.
 */
int gate_report_queued(const struct control_request *request, struct error *error)
{
    const struct queued_message *queued = &request->message->queued;
    struct dashboard_state *state = dashboard_of(request->connection->daemon);
    const struct session *session = request->session;
    char id[CALL_ID_SIZE];

    (void)error;
    if (!state || !session || !session->started || queued->number <= 0)
        return 0;
    call_format_id(session, queued->number, id);
    if (queued->is_cancelled)
        recent_calls_cancel_waiting(&state->recent, id);
    else if (queued->tool && session->phase == SESSION_OPEN)
        add_waiting(state, session,
                    &(struct waiting_call){id, queued->tool, queued->grant, .waited_ms = queued->waited_ms});
    return 0;
}

static bool tells_stop_of(const struct told_message *told, const struct recent_call *entry)
{
    return entry->stopped && !entry->was_told && text_starts_with(told->text, entry->stopped);
}

/* A note in a later result does not name its call, but it begins with the text of that call's stop. */
static struct recent_call *find_stopped(const struct recent_calls *recent, const struct session *session,
                                        const struct told_message *told)
{
    struct recent_call *entry;

    TAILQ_FOREACH_REVERSE(entry, &recent->entries, entry_list, link) {
        if (tells_stop_of(told, entry) && text_equal(entry->session, session->id) &&
            text_equal(entry->grant, told->grant ?: session->own_client.grant ?: ""))
            break;
    }
    return entry;
}

static struct recent_call *find_subject(struct recent_calls *recent, const struct session *session,
                                        const struct told_message *told)
{
    char id[CALL_ID_SIZE];

    /* An entry learns of its call's stop only when it is read. */
    if (told->is_note)
        recent_calls_refresh_session(recent, session);
    if (!told->number)
        return find_stopped(recent, session, told);
    call_format_id(session, told->number, id);

    struct recent_call *entry = recent_calls_find(recent, id);

    return entry && (!told->is_note || tells_stop_of(told, entry)) ? entry : NULL;
}

int gate_report_told(const struct control_request *request, struct error *error)
{
    const struct told_message *told = &request->message->told;
    struct dashboard_state *state = dashboard_of(request->connection->daemon);
    struct recent_call *entry =
        state && request->session && told->text ? find_subject(&state->recent, request->session, told) : NULL;

    (void)error;
    if (!entry || entry->was_told)
        return 0;

    CLEANUP(freep) char *start = text_copy_fitting(told->text, RECENT_LONGEST_STOP);

    free(entry->told);
    entry->told = memory_format("%s%s", start, text_equal(start, told->text) ? "" : "...");
    entry->was_told = told->is_written;
    return 0;
}
