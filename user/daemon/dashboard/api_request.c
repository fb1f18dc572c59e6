#include "daemon/dashboard/api_request.h"

#include "base/json/print.h"
#include "base/text.h"
#include "daemon/dashboard/state.h"
#include "http/server/exchange.h"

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

void api_reply_text(const struct api_request *request, int status, const char *text)
{
    struct dashboard_answer answer = {(uint32_t)status, request->is_late, request->route, strlen(text)};

    listener_process_answer(&request->dashboard->listener, answer, text);
}

void api_reply(const struct api_request *request, cJSON *answer)
{
    make_printable(answer);

    CLEANUP(freep) char *text = json_print(answer);

    cJSON_Delete(answer);
    api_reply_text(request, STATUS_OK, text);
}

/* Store tasks finish in the order of their submission, so this one is for the oldest request. */
static void resume_oldest(struct store_task *task)
{
    struct dashboard_state *dashboard = dashboard_of(&task->services->daemon);
    struct api_request request = dashboard->waiting[0];

    memmove(dashboard->waiting, dashboard->waiting + 1, --dashboard->waiting_count * sizeof(request));
    if (request.listener == dashboard->listeners_lost)
        request.resume(&request, task->result < 0 ? NULL : task->report, task->error.text);
}

void api_await_ledger(struct api_request *request, store_step *run, const struct control_message *message)
{
    struct dashboard_state *dashboard = request->dashboard;

    if (dashboard->waiting_count == DASHBOARD_MAX_WAITING) {
        request->resume(request, NULL, "too many requests wait for the store of --counters");
        return;
    }
    api_reply_text(request, STATUS_ACCEPTED, "");
    request->is_late = true;
    dashboard->waiting[dashboard->waiting_count++] = *request;

    struct store_task task =
        store_task_of_operator(dashboard->daemon, request->connection.credentials.uid, run, resume_oldest);

    task.message = message;
    store_queue_submit(&task);
}
