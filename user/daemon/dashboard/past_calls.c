#include "daemon/dashboard/past_calls.h"

#include <stdio.h>

#include "daemon/dashboard/state.h"
#include "history/query.h"
#include "http/server/exchange.h"
#include "protocol/fields.h"

enum {
    MAX_WAITING_OF_USER = 4,
};

#define NO_SUCH_CALL "no such call is remembered"
#define COPY_TEXT(member, text) (void)snprintf(member, sizeof(member), "%.*s", (int)sizeof(member) - 1, text)

struct past_request {
    struct history_request history; /* first, so that it converts to the whole */
    TAILQ_ENTRY(past_request) link;
    struct api_request api;
};

static void send_answer(struct history_request *history, bool abandoned)
{
    CLEANUP(freep) struct past_request *request = (struct past_request *)history;
    CLEANUP(cJSON_Deletep) cJSON *answer = history->answer;
    struct dashboard_state *dashboard = request->api.dashboard;

    TAILQ_REMOVE(&dashboard->past_requests, request, link);
    if (abandoned || request->api.listener != dashboard->listeners_lost)
        return;
    if (history->result < 0) {
        api_reply_text(&request->api, STATUS_UNAVAILABLE, history->error.text);
    } else if (!answer) {
        api_reply_text(&request->api, STATUS_NOT_FOUND, NO_SUCH_CALL);
    } else {
        fields_add_flag(answer, "is_past", true);
        fields_add_flag(answer, "is_behind", history->is_behind);
        api_reply(&request->api, TAKE(answer));
    }
}

static bool has_room(const struct dashboard_state *dashboard, uid_t viewer)
{
    const struct past_request *other;
    size_t all = 0;
    size_t own = 0;

    TAILQ_FOREACH(other, &dashboard->past_requests, link) {
        all++;
        own += other->history.query.viewer == viewer;
    }
    return all < DASHBOARD_MAX_WAITING && own < MAX_WAITING_OF_USER;
}

static void ask(struct api_request *api, const struct dashboard_request *asked,
                enum history_question question)
{
    struct dashboard_state *dashboard = api->dashboard;
    CLEANUP(freep) struct past_request *request = memory_new(1, sizeof(*request));
    struct history_query *query = &request->history.query;

    *query = (struct history_query){question,
                                    api->connection.credentials.uid,
                                    .since = asked->since,
                                    .until = asked->until,
                                    .by = report_by_find(asked->by),
                                    .step_ms = asked->step_ms};
    COPY_TEXT(query->user, asked->user);
    COPY_TEXT(query->server, asked->server);
    COPY_TEXT(query->tool, asked->tool);
    COPY_TEXT(query->state, asked->state);
    COPY_TEXT(query->session, asked->session);
    COPY_TEXT(query->call, asked->id);
    request->history.done = send_answer;
    request->api = *api;
    request->api.is_late = true;
    if (!has_room(dashboard, query->viewer)) {
        api_reply_text(api, STATUS_UNAVAILABLE, "too many requests wait for the history");
    } else if (ASK_FEATURES(dashboard->daemon, ask_history, dashboard->daemon, &request->history)) {
        api_reply_text(api, STATUS_ACCEPTED, "");
        TAILQ_INSERT_TAIL(&dashboard->past_requests, request, link);
        request = NULL;
    } else {
        api_reply_text(api, STATUS_NOT_FOUND, question == HISTORY_CALL ? NO_SUCH_CALL : HISTORY_NONE);
    }
}

void past_calls_search(struct api_request *request, const struct dashboard_request *asked)
{
    if (*asked->state && past_state_find(asked->state) == PAST_STATE_COUNT)
        api_reply_text(request, STATUS_BAD_REQUEST, "no call has that state");
    else
        ask(request, asked, HISTORY_SEARCH);
}

void past_calls_report(struct api_request *request, const struct dashboard_request *asked)
{
    if (report_by_find(asked->by) == REPORT_BY_COUNT)
        api_reply_text(request, STATUS_BAD_REQUEST, "a report is by user, server or tool");
    else
        ask(request, asked, HISTORY_REPORT);
}

void past_calls_describe(struct api_request *request, const struct dashboard_request *asked)
{
    ask(request, asked, HISTORY_CALL);
}
