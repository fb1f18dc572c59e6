#include "daemon/dashboard/api.h"

#include <errno.h>

#include "base/clock.h"
#include "base/json/print.h"
#include "base/text.h"
#include "daemon/conn/describe.h"
#include "daemon/conn/store_queue.h"
#include "daemon/core/probe_events.h"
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

/* The page shows texts as they come, so characters that could hide or reorder text are replaced here. */
static void make_printable(cJSON *item)
{
    for (cJSON *child = item->child; child; child = child->next)
        make_printable(child);
    if (!cJSON_IsString(item))
        return;

    CLEANUP(buffer_release) struct buffer text = {0};

    text_add_printable(&text, item->valuestring, strlen(item->valuestring));
    if (text.length != strlen(item->valuestring) && !cJSON_SetValuestring(item, buffer_text(&text)))
        memory_exhausted();
}

static void reply_text(const struct api_request *request, int status, const char *text)
{
    listener_process_answer(&request->dashboard->listener, status, request->is_late, text, strlen(text));
}

/* Takes over `answer`. */
static void reply(struct api_request *request, cJSON *answer)
{
    make_printable(answer);

    CLEANUP(freep) char *text = json_print(answer);

    cJSON_Delete(answer);
    reply_text(request, STATUS_OK, text);
}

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
    history_refresh(&dashboard->history);
}

/* Cuts the array to `most` items, and returns how many it had. */
static int64_t keep_first(cJSON *array, int most)
{
    int count = cJSON_GetArraySize(array);

    for (int i = most; i < count; i++)
        cJSON_Delete(cJSON_DetachItemViaPointer(array, array->child->prev));
    return count;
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
            cJSON_AddItemToArray(sessions, describe_session(session));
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
    fields_add(answer, "totals", totals);
    add_sessions(viewer, answer, totals);
    add_waiting_calls(viewer, answer, totals);
    timeline_list(&dashboard->history, viewer, unless_empty(asked->show), unless_empty(asked->session),
                  answer);
    fields_add(answer, "denials", denials_describe(&dashboard->denials, viewer));
    TELL_FEATURES(viewer->daemon, list_held_calls, viewer, approvals);
    fields_add_integer(totals, "approvals", keep_first(approvals, MAX_APPROVALS));
    fields_add(answer, "approvals", approvals);
    reply(request, answer);
}

static void serve_call(struct api_request *request, const struct dashboard_request *asked)
{
    struct history *history = &request->dashboard->history;

    catch_up(request->dashboard);

    const struct call_history *entry = history_find(history, asked->id);

    if (entry && connection_acts_for(&request->connection, entry->uid))
        reply(request, timeline_describe(history, entry));
    else
        reply_text(request, STATUS_NOT_FOUND, "no such call is remembered");
}

static void serve_tools(struct api_request *request, const struct dashboard_request *asked)
{
    cJSON *answer = cJSON_CreateObject();

    (void)asked;
    tool_table_describe(&request->dashboard->tools, &request->connection, answer);
    reply(request, answer);
}

static void serve_decide(struct api_request *request, const struct dashboard_request *asked)
{
    struct decide_message decide = {asked->id, asked->allow, unless_empty(asked->reason)};
    struct error error;
    bool found = false;
    int r = ASK_FEATURES(request->dashboard->daemon, decide_held_call, &request->connection, &decide, &found,
                         &error);

    if (!found)
        reply_text(request, STATUS_NOT_FOUND, "no such call awaits approval");
    else if (r < 0)
        reply_text(request, r == -EPERM ? STATUS_FORBIDDEN : STATUS_BAD_REQUEST, error.text);
    else
        reply_text(request, STATUS_NO_CONTENT, "");
}

/* Store tasks finish in the order of their submission, so this one is for the oldest request. */
static void resume_oldest(struct store_task *task)
{
    struct dashboard_state *dashboard = dashboard_of(&task->services->daemon);
    struct api_request request = dashboard->waiting[0];

    memmove(dashboard->waiting, dashboard->waiting + 1, --dashboard->waiting_count * sizeof(request));
    if (!request.is_abandoned)
        request.resume(&request, task->result < 0 ? NULL : task->report, task->error.text);
}

static void await_ledger(struct api_request *request)
{
    struct dashboard_state *dashboard = request->dashboard;

    if (dashboard->waiting_count == DASHBOARD_MAX_WAITING) {
        request->resume(request, NULL, "too many requests wait for the store of --counters");
        return;
    }
    reply_text(request, STATUS_ACCEPTED, "");
    request->is_late = true;
    dashboard->waiting[dashboard->waiting_count++] = *request;

    struct store_task task = store_task_of_operator(dashboard->daemon, request->connection.credentials.uid,
                                                    store_task_list_sandboxes, resume_oldest);

    store_queue_submit(&task);
}

static void send_sandboxes(struct api_request *request, const cJSON *ledger, const char *fault)
{
    cJSON *sandboxes = ledger ? cJSON_Duplicate(ledger, true) : cJSON_CreateArray();
    cJSON *answer = cJSON_CreateObject();

    store_task_add_containers(&request->connection, sandboxes);
    fields_add_integer(answer, "total", keep_first(sandboxes, MAX_SANDBOXES));
    fields_add(answer, "sandboxes", sandboxes);
    fields_add_text(answer, "fault", ledger ? NULL : fault);
    reply(request, answer);
}

static void serve_sandboxes(struct api_request *request, const struct dashboard_request *asked)
{
    (void)asked;
    request->resume = send_sandboxes;
    await_ledger(request);
}

static void send_metrics(struct api_request *request, const cJSON *ledger, const char *fault)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    (void)fault;
    metrics_write(&request->dashboard->metrics, request->dashboard->daemon, ledger, &text);
    reply_text(request, STATUS_OK, buffer_text(&text));
}

static void serve_metrics(struct api_request *request, const struct dashboard_request *asked)
{
    (void)asked;
    request->resume = send_metrics;
    await_ledger(request);
}

static void log_in(struct api_request *request, const struct token *ticket)
{
    const struct login *login = auth_redeem(&request->dashboard->auth, ticket, clock_monotonic());

    reply_text(request, login ? STATUS_OK : STATUS_UNAUTHORIZED,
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
        return token_equal(&asked->token, &dashboard->metrics_token) || (login && login->uid == 0);
    if (!login)
        return false;
    request->connection.credentials.uid = login->uid;
    request->connection.is_approver = login->is_approver;
    return true;
}

static void on_request(void *dashboard, const struct dashboard_request *asked)
{
    static void (*const serve[ROUTE_COUNT])(struct api_request *, const struct dashboard_request *) = {
        [ROUTE_OVERVIEW] = serve_overview,   [ROUTE_CALL] = serve_call,     [ROUTE_TOOLS] = serve_tools,
        [ROUTE_SANDBOXES] = serve_sandboxes, [ROUTE_DECIDE] = serve_decide, [ROUTE_METRICS] = serve_metrics,
    };
    struct api_request request = {.dashboard = dashboard};

    if (asked->route == ROUTE_LOGIN)
        log_in(&request, &asked->token);
    else if (!authorise(&request, asked))
        reply_text(&request, STATUS_UNAUTHORIZED, "");
    else if (asked->only_checks_token)
        reply_text(&request, STATUS_NO_CONTENT, "");
    else
        serve[asked->route](&request, asked);
}

static void on_lost(void *context)
{
    struct dashboard_state *dashboard = context;

    for (size_t i = 0; i < dashboard->waiting_count; i++)
        dashboard->waiting[i].is_abandoned = true;
}

const struct listener_handlers api_handlers = {on_request, on_lost};
