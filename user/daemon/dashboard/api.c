#include "daemon/dashboard/api.h"

#include <event2/http.h>

#include "base/clock.h"
#include "daemon/conn/describe.h"
#include "daemon/core/probe_events.h"
#include "daemon/dashboard/actions.h"
#include "daemon/dashboard/gate_reports.h"
#include "daemon/dashboard/past_calls.h"
#include "daemon/dashboard/state.h"
#include "daemon/dashboard/timeline.h"
#include "daemon/dashboard/waiting_calls.h"
#include "http/server/exchange.h"
#include "protocol/fields.h"

enum {
    MAX_SESSIONS = 200, /* that are shown, as are the next three */
    MAX_WAITING_CALLS = 20,
    MAX_APPROVALS = 20,
    MAX_SANDBOXES = 1000,
};

static const char *unless_empty(const char *text)
{
    return *text ? text : NULL;
}

static void catch_up(struct dashboard_state *dashboard)
{
    if (dashboard->daemon->probe) {
        probe_events_catch_up(dashboard->daemon);
        (void)probe_update_cpu(
            dashboard->daemon->probe); /* a failure does no harm, since the page soon asks again */
    }
    recent_calls_refresh(&dashboard->recent);
}

/* Cuts the array to `most` items, and returns how many it had. */
static int64_t keep_first(cJSON *array, int most)
{
    int count = cJSON_GetArraySize(array);

    for (int i = most; i < count; i++)
        cJSON_Delete(cJSON_DetachItemViaPointer(array, array->child->prev));
    return count;
}

static cJSON *describe_with_date(const struct session *session)
{
    cJSON *description = describe_session(session);

    fields_add_integer(description, "date", clock_wall() - (clock_monotonic() - session->began));
    return description;
}

static void add_sessions(const struct connection *viewer, cJSON *answer, cJSON *totals)
{
    cJSON *sessions = cJSON_CreateArray();
    const struct session *session;
    int64_t count = 0;
    int64_t processes = 0;
    int64_t pages = 0;

    TAILQ_FOREACH(session, &viewer->daemon->sessions, link) {
        if (!connection_owns(viewer, session))
            continue;
        if (++count <= MAX_SESSIONS)
            cJSON_AddItemToArray(sessions, describe_with_date(session));
        /* A session inside a fence is part of the outer one's figures. */
        if (session->budget && !(session->outer && connection_owns(viewer, session->outer->session))) {
            processes += budget_use(session->budget, METER_PROCESSES);
            pages += budget_use(session->budget, METER_MEMORY);
        }
    }
    fields_add(answer, "sessions", sessions);
    fields_add_integer(totals, "sessions", count);
    fields_add_integer(totals, "processes", processes);
    fields_add_integer(totals, "memory_bytes", pages * getpagesize());
}

static void add_waiting_calls(const struct connection *viewer, cJSON *answer, cJSON *totals)
{
    cJSON *calls = cJSON_CreateArray();
    const struct session *session;

    TAILQ_FOREACH(session, &viewer->daemon->sessions, link) {
        if (connection_owns(viewer, session))
            waiting_calls_add(session, calls);
    }
    fields_add_integer(totals, "waiting", keep_first(calls, MAX_WAITING_CALLS));
    fields_add(answer, "waiting", calls);
}

static void serve_overview(struct api_request *request, const struct dashboard_request *asked)
{
    struct dashboard_state *dashboard = request->dashboard;
    const struct connection *viewer = &request->connection;
    cJSON *answer = cJSON_CreateObject();
    cJSON *approvals = cJSON_CreateArray();
    cJSON *totals = cJSON_CreateObject();

    catch_up(dashboard);
    fields_add_text(answer, "version", FORKFENCE_VERSION);
    fields_add_integer(answer, "uid", viewer->credentials.uid);
    fields_add_flag(answer, "may_approve", ASK_FEATURES(viewer->daemon, may_approve, viewer));
    fields_add_flag(answer, "may_control", request->may_control);
    fields_add_flag(answer, "has_history", services_of(viewer->daemon)->has_history);
    fields_add_integer(answer, "started", dashboard->started);
    fields_add(answer, "totals", totals);
    add_sessions(viewer, answer, totals);
    add_waiting_calls(viewer, answer, totals);
    timeline_list(&dashboard->recent, viewer, unless_empty(asked->show), unless_empty(asked->session),
                  answer);
    fields_add(answer, "denials", denials_describe(&dashboard->denials, viewer));
    TELL_FEATURES(viewer->daemon, list_held_calls, viewer, approvals);
    fields_add_integer(totals, "approvals", keep_first(approvals, MAX_APPROVALS));
    fields_add(answer, "approvals", approvals);
    api_reply(request, answer);
}

static void serve_call(struct api_request *request, const struct dashboard_request *asked)
{
    struct recent_calls *recent = &request->dashboard->recent;

    catch_up(request->dashboard);

    struct recent_call *entry = recent_calls_find(recent, asked->id);

    if (entry)
        gate_report_catch_up(request->dashboard, entry);
    if (entry && connection_acts_for(&request->connection, entry->uid))
        api_reply(request, timeline_describe(recent, entry));
    else
        past_calls_describe(request, asked);
}

static void serve_tools(struct api_request *request, const struct dashboard_request *asked)
{
    cJSON *answer = cJSON_CreateObject();

    (void)asked;
    tool_table_describe(&request->dashboard->tools, &request->connection, answer);
    api_reply(request, answer);
}

/* The page gets an id with some characters replaced, so it cannot name a sandbox by that. */
static void add_targets(cJSON *sandboxes)
{
    cJSON *sandbox;

    cJSON_ArrayForEach(sandbox, sandboxes) {
        const char *id = fields_text(sandbox, "id");
        CLEANUP(freep) char *target = id ? evhttp_uriencode(id, -1, false) : NULL;

        fields_add_text(sandbox, "target", target);
    }
}

static void send_sandboxes(struct api_request *request, const cJSON *ledger, const char *fault)
{
    cJSON *sandboxes = ledger ? cJSON_Duplicate(ledger, true) : cJSON_CreateArray();
    cJSON *answer = cJSON_CreateObject();

    store_task_add_containers(&request->connection, sandboxes);
    fields_add_integer(answer, "total", keep_first(sandboxes, MAX_SANDBOXES));
    add_targets(sandboxes);
    fields_add(answer, "sandboxes", sandboxes);
    fields_add_text(answer, "fault", ledger ? NULL : fault);
    api_reply(request, answer);
}

static void serve_sandboxes(struct api_request *request, const struct dashboard_request *asked)
{
    (void)asked;
    request->resume = send_sandboxes;
    api_await_ledger(request, store_task_list_sandboxes, NULL);
}

static void send_metrics(struct api_request *request, const cJSON *ledger, const char *fault)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    (void)fault;
    metrics_write(&request->dashboard->metrics, request->dashboard->daemon, ledger, &text);
    api_reply_text(request, STATUS_OK, buffer_text(&text));
}

static void serve_metrics(struct api_request *request, const struct dashboard_request *asked)
{
    (void)asked;
    request->resume = send_metrics;
    api_await_ledger(request, store_task_list_sandboxes, NULL);
}

static void log_in(struct api_request *request, const struct token *ticket)
{
    const struct login *login = auth_redeem(&request->dashboard->auth, ticket, clock_monotonic());

    api_reply_text(request, login ? STATUS_OK : STATUS_UNAUTHORIZED,
                   login ? (const char *)login->token.bytes : "");
}

/* Gives the request the rights of its token. Returns false if the token is not good for the route. */
static bool authorise(struct api_request *request, const struct dashboard_request *asked)
{
    struct dashboard_state *dashboard = request->dashboard;
    const struct login *login = auth_find(&dashboard->auth, &asked->token, clock_monotonic());

    request->connection =
        (struct connection){.daemon = dashboard->daemon, .credentials.pidfd = -1, .is_cleared = true};
    /* With no --metrics-token, that token is empty. */
    if (!asked->token.bytes[0])
        return false;
    if (asked->route == ROUTE_METRICS)
        return token_equal(&asked->token, &dashboard->metrics_token) || (login && login->rights.uid == 0);
    if (!login)
        return false;
    request->connection.credentials.uid = login->rights.uid;
    request->connection.is_approver = login->rights.is_approver;
    request->may_control = login->rights.may_control;
    return true;
}

static const struct {
    api_handler *serve;
    bool needs_control;
} routes[ROUTE_COUNT] = {
    [ROUTE_OVERVIEW] = {serve_overview},
    [ROUTE_CALL] = {serve_call},
    [ROUTE_TOOLS] = {serve_tools},
    [ROUTE_SANDBOXES] = {serve_sandboxes},
    [ROUTE_HISTORY] = {past_calls_search},
    [ROUTE_REPORT] = {past_calls_report},
    [ROUTE_DECIDE] = {action_decide},
    [ROUTE_STOP] = {action_stop, .needs_control = true},
    [ROUTE_STOP_CONTAINER] = {action_stop_container, .needs_control = true},
    [ROUTE_DESTROY] = {action_destroy, .needs_control = true},
    [ROUTE_FORGET] = {action_forget, .needs_control = true},
    [ROUTE_METRICS] = {serve_metrics},
};

static void on_request(void *context, const struct dashboard_request *asked)
{
    struct dashboard_state *dashboard = context;
    struct api_request request = {
        .dashboard = dashboard, .route = asked->route, .listener = dashboard->listeners_lost};

    if (asked->route == ROUTE_LOGIN)
        log_in(&request, &asked->token);
    else if (!authorise(&request, asked))
        api_reply_text(&request, STATUS_UNAUTHORIZED, "");
    else if (routes[asked->route].needs_control && !request.may_control)
        api_reply_text(
            &request, STATUS_FORBIDDEN,
            "this token may not stop anything; `forkfence dashboard --control` gives one that may");
    else if (asked->only_checks_token)
        api_reply_text(&request, STATUS_NO_CONTENT, "");
    else
        routes[asked->route].serve(&request, asked);
}

static void on_lost(void *context)
{
    struct dashboard_state *dashboard = context;

    dashboard->listeners_lost++;
}

const struct listener_handlers api_handlers = {on_request, on_lost};
