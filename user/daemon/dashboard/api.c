#include "daemon/dashboard/api.h"

#include <errno.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>

#include "base/clock.h"
#include "base/json/print.h"
#include "base/text.h"
#include "daemon/conn/describe.h"
#include "daemon/conn/store_queue.h"
#include "daemon/core/probe_events.h"
#include "daemon/dashboard/timeline.h"
#include "protocol/fields.h"

enum {
    MAX_SESSIONS = 200, /* that are shown, as are the next two */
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

/* Takes over `answer`. */
static void reply(struct api_request *request, cJSON *answer)
{
    make_printable(answer);

    CLEANUP(freep) char *text = json_print(answer);

    cJSON_Delete(answer);
    exchange_reply(request->exchange, STATUS_OK, "application/json", text, strlen(text));
}

/* NULL if it is absent or empty. */
static char *parameter(const struct api_request *request, const char *name)
{
    struct evkeyvalq parameters;

    if (!request->exchange->query || evhttp_parse_query_str(request->exchange->query, &parameters) < 0)
        return NULL;

    const char *value = evhttp_find_header(&parameters, name);
    char *copy = value && *value ? memory_copy(value) : NULL;

    evhttp_clear_headers(&parameters);
    return copy;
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

void api_overview(struct api_request *request)
{
    CLEANUP(freep) char *show = parameter(request, "show");
    CLEANUP(freep) char *session = parameter(request, "session");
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
    timeline_list(&dashboard->history, viewer, show, session, answer);
    fields_add(answer, "denials", denials_describe(&dashboard->denials, viewer));
    TELL_FEATURES(viewer->daemon, list_held_calls, viewer, approvals);
    fields_add_integer(totals, "approvals", keep_first(approvals, MAX_APPROVALS));
    fields_add(answer, "approvals", approvals);
    reply(request, answer);
}

void api_call(struct api_request *request)
{
    CLEANUP(freep) char *id = parameter(request, "id");
    struct history *history = &request->dashboard->history;

    catch_up(request->dashboard);

    const struct call_history *entry = history_find(history, id);

    if (entry && connection_acts_for(&request->connection, entry->uid))
        reply(request, timeline_describe(history, entry));
    else
        exchange_refuse(request->exchange, STATUS_NOT_FOUND, "no such call is remembered");
}

void api_tools(struct api_request *request)
{
    cJSON *answer = cJSON_CreateObject();

    tool_table_describe(&request->dashboard->tools, &request->connection, answer);
    reply(request, answer);
}

void api_decide(struct api_request *request)
{
    struct exchange *exchange = request->exchange;
    CLEANUP(cJSON_Deletep) cJSON *body = cJSON_ParseWithLength(exchange->body.data, exchange->body.length);
    const char *reason = fields_text(body, "reason");
    struct error error;

    if (!fields_text(body, "id") || !cJSON_IsBool(fields_get(body, "allow"))) {
        exchange_refuse(exchange, STATUS_BAD_REQUEST, "send a JSON object with \"id\" and \"allow\"");
        return;
    }

    struct decide_message decide = {fields_text(body, "id"), fields_flag(body, "allow"),
                                    reason && *reason ? reason : NULL};
    bool found = false;
    int r = ASK_FEATURES(request->dashboard->daemon, decide_held_call, &request->connection, &decide, &found,
                         &error);

    if (!found)
        exchange_refuse(exchange, STATUS_NOT_FOUND, "no such call awaits approval");
    else if (r < 0)
        exchange_refuse(exchange, r == -EPERM ? STATUS_FORBIDDEN : STATUS_BAD_REQUEST, "%s", error.text);
    else
        exchange_reply(exchange, STATUS_NO_CONTENT, NULL, NULL, 0);
}

/* Store tasks finish in the order of their submission, so this one is for the oldest request. */
static void resume_oldest(struct store_task *task)
{
    struct dashboard_state *dashboard = dashboard_of(&task->services->daemon);
    struct api_request request = dashboard->waiting[0];

    memmove(dashboard->waiting, dashboard->waiting + 1, --dashboard->waiting_count * sizeof(request));
    request.resume(&request, task->result < 0 ? NULL : task->report, task->error.text);
}

static void await_ledger(struct api_request *request)
{
    struct dashboard_state *dashboard = request->dashboard;

    if (dashboard->waiting_count == DASHBOARD_MAX_WAITING) {
        request->resume(request, NULL, "too many requests wait for the store of --counters");
        return;
    }
    dashboard->waiting[dashboard->waiting_count++] = *request;

    struct store_task task = store_task_of_operator(dashboard->daemon, request->connection.credentials.uid,
                                                    store_task_list_sandboxes, resume_oldest);

    store_queue_submit(&task);
}

static void send_sandboxes(struct api_request *request, const cJSON *ledger, const char *fault)
{
    cJSON *sandboxes = ledger ? cJSON_Duplicate(ledger, true) : cJSON_CreateArray();
    cJSON *answer = cJSON_CreateObject();

    TELL_FEATURES(request->dashboard->daemon, list_containers, &request->connection, sandboxes);
    fields_add_integer(answer, "total", keep_first(sandboxes, MAX_SANDBOXES));
    fields_add(answer, "sandboxes", sandboxes);
    fields_add_text(answer, "fault", ledger ? NULL : fault);
    reply(request, answer);
}

void api_sandboxes(struct api_request *request)
{
    request->resume = send_sandboxes;
    await_ledger(request);
}

static void send_metrics(struct api_request *request, const cJSON *ledger, const char *fault)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    (void)fault;
    metrics_write(&request->dashboard->metrics, request->dashboard->daemon, ledger, &text);
    exchange_reply(request->exchange, STATUS_OK, "text/plain; version=0.0.4; charset=utf-8", text.data,
                   text.length);
}

void api_metrics(struct api_request *request)
{
    request->resume = send_metrics;
    await_ledger(request);
}
