/* Connects the layers of a session: the daemon's messages to the calls, and the calls to the features. */
#include <stdio.h>

#include "gate/calls/approval.h"
#include "gate/calls/reports.h"
#include "gate/report/tool_info.h"
#include "gate/sandboxes/call_effects.h"
#include "gate/session/idle_timeout.h"
#include "gate/session/reload.h"
#include "gate/session/session.h"
#include "gate/session/shutdown.h"

static struct call_table *calls_of(void *session)
{
    return &((struct gate_session *)session)->calls;
}

static void on_stopped(void *session, int64_t number, const char *text)
{
    gate_call_mark_stopped(call_table_find(calls_of(session), number), text);
}

static void on_room(void *session, int64_t number)
{
    room_wait_retry(call_table_find(calls_of(session), number));
}

static void on_waiting(void *context, int64_t number, const char *text)
{
    struct gate_session *session = context;

    session->was_paused = true;
    gate_call_tell_wait(call_table_find(&session->calls, number), text);
}

static void on_decision(void *session, const struct decision_message *decision)
{
    approvals_apply_decision(calls_of(session), decision);
}

static void on_spawns(void *session, const char *tool, bool spawns)
{
    pacing_set_spawning(&calls_of(session)->pacer, tool, spawns);
}

static void on_ceiling(void *session, bool present, int fd)
{
    call_table_set_ceiling(calls_of(session), present, fd);
    idle_timeout_watch(session);
}

static void on_reload(void *session, const struct control_message *message)
{
    reload_handle(session, message);
}

static void on_resume(void *context, struct resume_message *resume, struct buffer *calls)
{
    struct gate_session *session = context;

    resume->open = session->opening->open;
    resume->session = session->id;
    resume->agent = session->agent_rules ? session->agent_rules->agent : NULL;
    call_table_list_running(&session->calls, calls);
}

static void on_resumed(void *session)
{
    pacing_forget_tools(&calls_of(session)->pacer);
    tool_info_repeat(calls_of(session));
    approvals_repeat(calls_of(session));
    reports_repeat(calls_of(session));
}

/* This gate has checked every resource that it sends, so a daemon that rejects one is of an older version.
 * Returns NULL for any other error. */
static char *explain_old_daemon(const char *reason)
{
    char key[64];
    int end = 0;

    if (sscanf(reason, "unknown key \"%63[a-z_]\"%n", key, &end) < 1)
        (void)sscanf(reason, "\"%63[a-z_]\" has a value that it cannot take%n", key, &end);
    if (!end)
        return NULL;
    return memory_format(
        "the host's daemon is too old to enforce this session's \"%s\"; an administrator must restart it",
        key);
}

static void on_lost(void *context, const char *reason)
{
    struct gate_session *session = context;
    CLEANUP(freep) char *explained = reason ? explain_old_daemon(reason) : NULL;

    session->daemon_died = !reason;
    /* A session that is over does not fail because the host's daemon restarts just then. Nor does one of a
     * rule gate, which goes on without it. */
    if (!reason && session->options->is_rule_gate)
        gate_session_close(session);
    else if (reason || !session->address || !session->started || session->state == GATE_SESSION_OPEN)
        gate_session_fail(session, "%s", explained ?: reason ?: "the daemon has died, so the session ends");
    shutdown_leave_daemon(session, false);
}

void gate_session_link(struct gate_session *session, int fd)
{
    static const struct link_handlers handlers = {
        .stopped = on_stopped,
        .room = on_room,
        .waiting = on_waiting,
        .decision = on_decision,
        .spawns = on_spawns,
        .ceiling = on_ceiling,
        .reload = on_reload,
        .resume = on_resume,
        .resumed = on_resumed,
        .lost = on_lost,
    };
    static const struct call_observers observers = {
        .tool_called = tool_info_see_call,
        .tools_listed = tool_info_see_list,
        .find_effects = sandbox_effects_find,
        .refuse_effects = sandbox_effects_refuse,
        .request_slots = sandbox_effects_request_slots,
        .explain_full_slot = sandbox_effects_explain,
        .free_effects = sandbox_effects_free,
    };

    call_queue_init(&session->calls.queue, session->base);
    session->calls.observers = &observers;
    session->calls.link = link_new(session->base, fd, session->options->daemon_wait_ms, &handlers, session);
}
