#include "daemon/dashboard/actions.h"

#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "daemon/dashboard/state.h"
#include "http/server/exchange.h"
#include "protocol/fields.h"
#include "sandbox/list.h"

static void refuse(const struct api_request *request, int code, const struct error *error)
{
    api_reply_text(request, code == -EPERM ? STATUS_FORBIDDEN : STATUS_BAD_REQUEST, error->text);
}

/* Says what has become of a call that no longer awaits approval. The caller frees it. */
static char *explain_earlier_decision(const struct recent_call *entry)
{
    const char *outcome = fields_text(entry->approval, "outcome");
    int64_t uid = fields_integer(entry->approval, "uid", -1);

    if (text_equal(outcome, "approved"))
        return memory_format("uid %" PRId64 " approved it first, and %s", uid,
                             entry->admitted ? "the call ran"
                             : entry->over   ? "the call then did not run"
                                             : "the call will run when its turn comes");
    if (text_equal(outcome, "denied"))
        return memory_format("uid %" PRId64 " denied it first, and the call did not run", uid);
    return memory_format("it %s first, and the call did not run",
                         text_equal(outcome, "timeout") ? "timed out" : "was cancelled");
}

/* An approver has seen the call while it was held, whoever made it. */
static void refuse_late_decision(const struct api_request *request, const char *id)
{
    const struct connection *decider = &request->connection;
    const struct recent_call *entry = recent_calls_find(&request->dashboard->recent, id);
    bool is_known =
        entry && entry->approval && (decider->is_approver || connection_acts_for(decider, entry->uid));
    CLEANUP(freep) char *cause = is_known ? explain_earlier_decision(entry) : NULL;

    api_reply_text(request, STATUS_NOT_FOUND, cause ?: "no such call awaits approval, and it may have run");
}

void action_decide(struct api_request *request, const struct dashboard_request *asked)
{
    struct decide_message decide = {asked->id, asked->allow, *asked->reason ? asked->reason : NULL};
    struct error error;
    bool found = false;
    int r = ASK_FEATURES(request->dashboard->daemon, decide_held_call, &request->connection, &decide, &found,
                         &error);

    if (!found)
        refuse_late_decision(request, asked->id);
    else if (r < 0)
        refuse(request, r, &error);
    else
        api_reply_text(request, STATUS_NO_CONTENT, "");
}

/* Returns false once it has answered the request. */
static bool take_target(struct api_request *request, const struct dashboard_request *asked)
{
    if (!*asked->target || strlen(asked->target) == sizeof(asked->target) - 1) {
        api_reply_text(request, STATUS_BAD_REQUEST,
                       "the target is missing, or is too long for the dashboard");
        return false;
    }
    memcpy(request->target, asked->target, sizeof(request->target));
    return true;
}

static void stop(struct api_request *request, const struct dashboard_request *asked, bool of_container)
{
    struct error error;
    bool found = false;

    if (!take_target(request, asked))
        return;

    int r = ASK_FEATURES(request->dashboard->daemon, stop_target, &request->connection, request->target,
                         of_container, &found, &error);

    if (r < 0)
        refuse(request, r, &error);
    else if (!found)
        api_reply_text(request, STATUS_NOT_FOUND, "it has ended already, or is not yours");
    else
        api_reply_text(request, STATUS_NO_CONTENT, "");
}

void action_stop(struct api_request *request, const struct dashboard_request *asked)
{
    stop(request, asked, false);
}

void action_stop_container(struct api_request *request, const struct dashboard_request *asked)
{
    stop(request, asked, true);
}

/* `remark` says what the person must know besides that it was done, and may be NULL. */
static void confirm(const struct api_request *request, const char *remark)
{
    cJSON *answer = cJSON_CreateObject();

    fields_add_text(answer, "remark", remark);
    api_reply(request, answer);
}

static void finish_destroy(struct api_request *request, const cJSON *sandboxes, const char *fault)
{
    struct error outcome;

    if (!sandboxes)
        api_reply_text(request, STATUS_UNAVAILABLE, fault);
    else if (!sandboxes->child)
        api_reply_text(request, STATUS_NOT_FOUND, "it is gone already, or is not yours");
    else if (sandbox_list_explain_kill(sandboxes, request->target, &outcome) < 0)
        api_reply_text(request, STATUS_BAD_REQUEST, outcome.text);
    else
        confirm(request, *outcome.text ? outcome.text : NULL);
}

static void finish_forget(struct api_request *request, const cJSON *sandboxes, const char *fault)
{
    if (!sandboxes)
        api_reply_text(request, STATUS_UNAVAILABLE, fault);
    else if (!sandboxes->child)
        api_reply_text(request, STATUS_NOT_FOUND,
                       "it is gone already, or is not yours; only root forgets the ceiling's sandboxes");
    else
        confirm(request, NULL);
}

static void change_ledger(struct store_task *task)
{
    TELL_FEATURES(&task->services->daemon, change_ledger, task);
}

static void submit_change(struct api_request *request, const struct dashboard_request *asked,
                          enum control_op op)
{
    if (take_target(request, asked))
        api_await_ledger(request, change_ledger, &(struct control_message){op, .target.id = asked->target});
}

void action_destroy(struct api_request *request, const struct dashboard_request *asked)
{
    request->resume = finish_destroy;
    submit_change(request, asked, OP_CONDEMN);
}

void action_forget(struct api_request *request, const struct dashboard_request *asked)
{
    request->resume = finish_forget;
    submit_change(request, asked, OP_FORGET);
}
